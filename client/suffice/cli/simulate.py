"""`suffice simulate`: a whole federation on this machine, for one study."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from suffice.cli.output import check_writable, replacing
from suffice.cli.remote import say
from suffice.threads import limit_blas
from suffice_common.errors import InvalidConfig, InvalidStudy, UnknownPeer

if TYPE_CHECKING:
    from suffice_common.model import ModelFile
    from suffice_common.study import Study

app = typer.Typer()


@app.command()
def simulate(
    study: Annotated[Path, typer.Option(help="The study file, in JSON.")],
    peer: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=FILE",
            help="A peer and its table, or a .toml with the table's settings. Once for each peer.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="Where to write the model.")],
    epsilon: Annotated[
        float | None, typer.Option(help="Each owner's budget for the study. By default, 3.")
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Release sums without noise, and so without privacy.")
    ] = False,
    proportions: Annotated[
        Path | None, typer.Option(help="A table of each bag's class shares, for the supervision.")
    ] = None,
) -> None:
    """Train on local tables, with one process for each peer and TLS between them."""
    from suffice.simulation import federation

    sources = _sources(peer)
    inputs = [study, *sources.values(), *filter(None, [proportions])]
    check_writable(out, inputs)
    with federation(sources, epsilon=epsilon, exact=exact) as running:
        limit_blas()
        model = running.train(_read_study(study, exact, proportions, sources), say)
    with replacing(out, inputs) as file:
        file.write(model.model_dump_json().encode() + b"\n")
    say(f"wrote {out}")
    _summarise(model)


def _summarise(model: "ModelFile") -> None:
    from suffice_common.report.summary import summary

    typer.echo(summary(model).text(), err=True)


def _sources(options: list[str]) -> dict[str, Path]:
    sources: dict[str, Path] = {}
    for option in options:
        name, _, file = option.partition("=")
        if not name or not file:
            raise InvalidConfig(f'--peer "{option}" is not NAME=FILE. Write it as bank=bank.csv.')
        if name in sources:
            raise InvalidConfig(f'--peer names "{name}" twice. Give each peer its own name.')
        sources[name] = Path(file).expanduser() if file.startswith("~/") else Path(file)
    return sources


def _read_study(
    path: Path, exact: bool, proportions: Path | None, peers: Collection[str]
) -> "Study":
    from suffice.documents import document, read_study

    study = read_study(path, proportions)
    if absent := [peer for peer in study.peers if peer not in peers]:
        raise UnknownPeer(f'there is no peer "{absent[0]}". Add --peer {absent[0]}=FILE.')
    if study.exact and not exact:
        raise InvalidStudy(f'{path} sets "exact", which owners must allow. Add --exact to do so.')
    return document(type(study), study, exact=exact)
