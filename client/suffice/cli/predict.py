"""`suffice predict`: apply a model file to a table, on this machine."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from suffice.cli import formats
from suffice.cli.output import replacing, standard_output
from suffice.threads import limit_blas

app = typer.Typer()


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="The model file.")],
    rows: Annotated[Path, typer.Argument(help="CSV, Parquet or Excel; - for CSV on stdin.")],
    out: Annotated[Path | None, typer.Option(help="Write here, and not to stdout.")] = None,
    carried: Annotated[
        list[str] | None,
        typer.Option("--id", help="A column to copy to the output. May be repeated."),
    ] = None,
    settings: Annotated[
        Path | None,
        typer.Option(help="A peer's or dataset's TOML file, for its renames, maps and format."),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Which dataset of --settings, if it has several.")
    ] = None,
    separator: formats.Separator = None,
    encoding: formats.Encoding = None,
    decimal: formats.Decimal = None,
    date_order: formats.DateOrder = None,
    earliest_year: formats.EarliestYear = None,
    sheet: formats.Sheet = None,
    header_line: formats.HeaderLine = None,
    data_line: formats.DataLine = None,
    names: formats.Names = None,
    missing: formats.Missing = None,
    pad_rows: formats.PadRows = None,
) -> None:
    """Write each row's likeliest class and its probabilities, as CSV in the order of the rows."""
    limit_blas()
    options = formats.given(locals())
    from suffice.prediction import Scoring, load_reading, read_model

    trained, reading = read_model(model), load_reading(settings, dataset, options)
    inputs = [model, rows, *filter(None, [settings])]
    with replacing(out, inputs) if out else standard_output() as sink, _as_file(rows) as file:
        scoring = Scoring(trained, file, reading)
        scoring.write_csv(sink, carried or ())
    for line in (*scoring.table.raw.notes, *scoring.report.lines()):
        typer.echo(line, err=True)


@contextmanager
def _as_file(path: Path) -> Iterator[Path]:
    """A pipe is copied to a private file, because settling a format may take a second pass."""
    stdin = str(path) == "-"
    if not (stdin or path.is_fifo()):
        yield path
        return
    with TemporaryDirectory(prefix="suffice-") as folder:
        copy = Path(folder) / ("stdin" if stdin else path.name)
        with sys.stdin.buffer if stdin else path.open("rb") as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy
