"""The annotated config that `suffice peer init` writes. It quotes names, and no cell."""

import json
import re
from pathlib import Path

from suffice_common.cells import fold
from suffice_common.errors import UnreadableTable
from suffice_common.tables.conventions import CHOICES
from suffice_common.tables.reader import Table
from suffice_common.tables.settings import Reading
from suffice_peer.config import DatasetConfig
from suffice_peer.sources.config import SourceConfig
from suffice_peer.sources.source import no_rows, offered, open_source
from suffice_peer.sources.survey import Survey, names_a_person, reason_to_withhold, repeating_ids

_TEMPLATE = """\
# Read this through, then run: suffice peer check
# Relative paths start from this file's folder.

# The name that studies use. By default, the one in this peer's certificate.
{name}
# A peer that has joined dials its coordinator and opens no port. Any other listens here.
# listen = "127.0.0.1:7700"
# The ledger and a copy of the offered columns. Protect this folder as you do the table.
state = "state"
# The folder of ca.pem, cert.pem and key.pem.
tls = "tls"

[datasets.{dataset}]
path = {path}
{reading}
# The columns that studies may use. Their names are shown to the coordinator.
columns = [
{columns}
]

# If a person can have several rows, name the column that tells whose they are. Each person then
# keeps at most rows_per_person of them, and the noise grows in proportion.
{person}

# The most that one study, and all studies together, may spend. Smaller is more private.
study_epsilon = {study_epsilon:g}
lifetime_epsilon = {lifetime_epsilon:g}
# Sums without noise, for partners under contract. You approve each such study.
# allow_exact = true
# Make every study wait for your approval.
# require_approval = true
{own}
# To match how other peers write a column, give it a section, under its name in the table:
# [datasets.{dataset}.column.gender]
# rename = "sex"
# map = {{ 1 = "male", 2 = "female" }}
# missing = [-1, 999]
"""


def starter_config(config: SourceConfig, path: Path, peer: str | None) -> str:
    """For the table of `config`, which the new file will find at `path`."""
    table = open_source(config)
    first = next(table.raw.batches(), None)
    if first is None:
        raise no_rows(table)
    reasons = {name: reason_to_withhold(table, first, name) for name in offered(table, config)}
    suspects = repeating_ids(table, first)
    person = config.person or next(filter(names_a_person, suspects), None)
    reasons |= dict.fromkeys(suspects, "looks like an identifier")
    reasons |= {n: "the person column" for n in table.names if fold(n) == fold(person or "")}
    if not (names := [name for name, reason in reasons.items() if not reason]):
        raise UnreadableTable(
            f"{table.raw.origin} seems to hold only identifiers and free text. Write its config "
            "by hand, listing the columns to offer."
        )
    survey = Survey(table, names)
    for batch in table.batches(names, skip_blank=True):
        survey.add(batch)
    kinds = {column.name: column.kind for column in survey.columns}
    columns = [
        f"    # {_toml(name)},  # {reason}" if reason else f"    {_toml(name)},  # {kinds[name]}"
        for name, reason in reasons.items()
    ]
    dataset = re.sub(r"[^A-Za-z0-9_-]+", "_", path.name.partition(".")[0]).strip("_-")[:63]
    reading, own = _settled(table, names, config)
    unit = [f"person = {_toml(person or [*suspects, 'customer_id'][0])}", "rows_per_person = 1"]
    return _TEMPLATE.format(
        name=f"name = {_toml(peer)}" if peer else '# name = "bank"',
        dataset=dataset or "data",
        path=_toml(str(path)),
        reading=_lines(reading, "\n# How the table is written. Studies keep to this.\n"),
        columns="\n".join(columns),
        person="\n".join(line if person else f"# {line}" for line in unit),
        own="".join(
            _lines(settings, f"\n[datasets.{dataset or 'data'}.column.{_toml(name)}]\n")
            for name, settings in own.items()
        ),
        **{n: DatasetConfig.model_fields[n].default for n in ("study_epsilon", "lifetime_epsilon")},
    )


def _settled(
    table: Table, names: list[str], config: SourceConfig
) -> tuple[dict[str, object], dict[str, dict[str, object]]]:
    """The settings given or found: for the table, and for the columns that differ from it."""
    reading = config.model_dump(include=set(Reading.model_fields), exclude_defaults=True)
    own: dict[str, dict[str, object]] = {name: {} for name in names}
    for setting, choices in CHOICES.items():
        if setting in reading:
            continue
        found = {
            name: getattr(table.settings(name), setting)
            or table.votes.of_column(fold(name), setting)
            for name in names
            if getattr(table.settings(name), setting)
            or any(table.votes.columns[fold(name)][choice] for choice in choices)
        }
        if found and (usual := table.votes.of_table(setting)):
            reading[setting] = usual
        for name, choice in found.items():
            if choice and choice != reading.get(setting):
                own[name][setting] = choice
    return reading, own


def _lines(settings: dict[str, object], heading: str) -> str:
    lines = [f"{name} = {_toml(value)}\n" for name, value in settings.items()]
    return "".join([heading, *lines]) if lines else ""


def _toml(value: object) -> str:
    """JSON's strings, numbers, booleans and lists are TOML's too, but for a raw DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
