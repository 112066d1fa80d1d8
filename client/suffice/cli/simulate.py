"""`suffice simulate`: a whole federation on this machine, for one study."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from suffice.threads import limit_blas
from suffice_common.errors import InvalidConfig, InvalidStudy

if TYPE_CHECKING:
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
    _check_out(out, [study, *sources.values(), *filter(None, [proportions])])
    with federation(sources, epsilon=epsilon, exact=exact) as running:
        limit_blas()
        model = running.train(_read_study(study, exact, proportions), _say)
    with _draft(out) as draft:
        with draft.open("w", encoding="utf-8") as file:
            print(model.model_dump_json(), file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(out.resolve())
    for warning in model.warnings:
        _say(f"warning ({warning.code}): {warning.message}")
    _say(f"wrote {out}")


def _say(line: str) -> None:
    typer.echo(line, err=True)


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


def _read_study(path: Path, exact: bool, proportions: Path | None) -> "Study":
    from pydantic import ValidationError

    from suffice_common.schema import explain
    from suffice_common.study import Study

    try:
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise InvalidStudy(f"cannot read {path}: {error.strerror}. Check --study.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidStudy(f"{path} is not JSON: {error}. Correct it.") from None
    if not isinstance(fields, dict):
        raise InvalidStudy(f'{path} must hold one object, with "peers", "layout" and "label".')
    if proportions:
        from suffice.proportions import with_proportions

        fields = with_proportions(fields, proportions)
    try:
        study = Study.model_validate(fields | {"exact": True} if exact else fields)
    except ValidationError as error:
        raise InvalidStudy(f"{path}: {explain(error)}") from None
    if study.exact and not exact:
        raise InvalidStudy(f'{path} sets "exact", which owners must allow. Add --exact to do so.')
    return study


def _check_out(out: Path, inputs: list[Path]) -> None:
    """Fail before training, not after."""
    with _draft(out):
        if out.exists() and not out.is_file():
            raise InvalidConfig(f"--out {out} is not a plain file. Give the name of one.")
        if out.resolve() in [path.resolve() for path in inputs]:
            raise InvalidConfig(f"--out {out} is also an input. Give another name.")


@contextmanager
def _draft(out: Path) -> Iterator[Path]:
    """A new file beside `out`, so that it can replace `out` in one step."""
    draft = out.resolve().parent / f".suffice-{secrets.token_hex(4)}.tmp"
    try:
        draft.touch(exist_ok=False)
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidConfig(f"cannot write {out}: {error.strerror}. Change --out.") from None
