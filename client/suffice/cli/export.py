"""`suffice export`, `suffice report` and `suffice peer report`: files to hand to others."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from suffice.cli.output import destination
from suffice.cli.peer import DEFAULT_CONFIG, Config
from suffice.cli.predict import ModelPath, Out
from suffice.threads import limit_blas
from suffice_common.errors import InvalidConfig

app = typer.Typer()
peer_app = typer.Typer()


class Format(StrEnum):
    SQL = "sql"
    ONNX = "onnx"
    SCORECARD = "scorecard"


@app.command(epilog="Example: suffice export model.json --format sql --table loans --out score.sql")
def export(
    model: ModelPath,
    form: Annotated[Format, typer.Option("--format", help="sql suits SQLite and PostgreSQL.")],
    out: Out = None,
    table: Annotated[str | None, typer.Option(help="For sql: the table or view to score.")] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", help="For sql: a column to copy to the result. May be repeated."),
    ] = None,
) -> None:
    """Write a model as a SELECT, an ONNX graph or a CSV table of points."""
    if form is Format.SQL and table is None:
        raise InvalidConfig("the query needs a table to read. Add --table NAME.")
    if form is not Format.SQL and (table or ids):
        raise InvalidConfig(f"--table and --id do not apply to {form}. Leave them out.")
    if form is Format.ONNX and out is None:
        raise InvalidConfig("an ONNX graph is not text. Add --out model.onnx.")
    limit_blas()
    from suffice.model import Model

    trained = Model.load(model)
    if table is not None:
        write(trained.to_sql(table, ids or ()), out, [model])
    else:
        write(trained.to_onnx() if form is Format.ONNX else trained.to_scorecard(), out, [model])


@app.command(epilog="Example: suffice report model.json --out report.html")
def report(model: ModelPath, out: Out = None) -> None:
    """Write one self-contained HTML page on a model: its quality, effects and privacy."""
    limit_blas()
    from suffice.model import Model

    write(Model.load(model).report(), out, [model])


@peer_app.command("report", epilog="Example: suffice peer report --out released.html")
def peer_report(config: Config = DEFAULT_CONFIG, out: Out = None) -> None:
    """Write one self-contained HTML page on all that this peer has released."""
    from suffice.owner_report import owner_report
    from suffice_peer.config import PeerConfig

    settings = PeerConfig.load(config)
    tables = [dataset.path for dataset in settings.datasets.values() if dataset.path]
    write(owner_report(settings), out, [config, *tables])


def write(content: str | bytes, out: Path | None, inputs: Sequence[Path] = ()) -> None:
    with destination(out, inputs) as sink:
        sink.write(content.encode() if isinstance(content, str) else content)
    if out:
        typer.echo(f"wrote {out}", err=True)
