"""Commands that apply a model file to a table, on this machine."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from suffice.cli.formats import Format, with_format
from suffice.cli.output import destination
from suffice.threads import limit_blas

if TYPE_CHECKING:
    from suffice_common.evaluation import Measured

app = typer.Typer()

ModelPath = Annotated[Path, typer.Argument(help="The model file.")]
RowsPath = Annotated[Path, typer.Argument(help="CSV, Parquet or Excel; - for CSV on stdin.")]
Out = Annotated[Path | None, typer.Option(help="Write here, and not to stdout.")]
Settings = Annotated[
    Path | None,
    typer.Option(help="A peer's or dataset's TOML file, for its renames, maps and format."),
]
Dataset = Annotated[
    str | None, typer.Option(help="Which dataset of --settings, if it has several.")
]
Partial = Annotated[
    bool,
    typer.Option("--partial", help="If a peer's share is absent, use the model of the others."),
]


@app.command(epilog="Example: suffice predict model.json applicants.csv --id case --explain")
@with_format
def predict(
    model: ModelPath,
    rows: RowsPath,
    out: Out = None,
    carried: Annotated[
        list[str] | None,
        typer.Option("--id", help="A column to copy to the output. May be repeated."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each row's main reasons, with their effects.")
    ] = False,
    partial: Partial = False,
    settings: Settings = None,
    dataset: Dataset = None,
    *,
    file_format: Format,
) -> None:
    """Write each row's likeliest class and its probabilities, as CSV in the order of the rows."""
    limit_blas()
    from suffice.prediction import Scoring, load_reading, read_model
    from suffice_common.explanation import REASONS

    trained, reading = read_model(model), load_reading(settings, dataset, file_format)
    with destination(out, [model, rows, settings]) as sink, _as_file(rows) as file:
        scoring = Scoring(trained, file, reading, partial=partial)
        scoring.write_csv(sink, carried or (), REASONS if explain else 0)
    _say(scoring.notes)


@app.command(epilog="Example: suffice evaluate model.json consented.csv")
@with_format
def evaluate(
    model: ModelPath,
    rows: RowsPath,
    label: Annotated[
        str | None, typer.Option(help="The column of true classes. By default, the study's label.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    partial: Partial = False,
    settings: Settings = None,
    dataset: Dataset = None,
    *,
    file_format: Format,
) -> None:
    """Measure a model on joined rows whose classes are known, such as a consented sample."""
    limit_blas()
    from suffice.prediction import Scoring, load_reading, read_model

    trained, reading = read_model(model), load_reading(settings, dataset, file_format)
    with _as_file(rows) as file:
        scoring = Scoring(trained, file, reading, partial=partial)
        measured = scoring.validate(label or trained.study.label)
    typer.echo(
        measured.model_dump_json()
        if as_json
        else "\n".join(_figures(measured, len(trained.classes)))
    )
    _say(scoring.notes)
    if (claimed := trained.evaluation.joint_auc) and scoring.card is trained:
        _say([f"the study gave a range of {claimed.low:.3f} to {claimed.high:.3f} for the AUC"])


def _figures(measured: "Measured", classes: int) -> Iterator[str]:
    yield f"{measured.rows:,.0f} labelled rows, with 95% intervals"
    if classes > 2:
        yield f"AUC and Brier score pool all {classes} classes, each against the rest"
    named = {"AUC": measured.auc, "Brier score": measured.brier, "Accuracy": measured.accuracy}
    for name, each in named.items():
        if each:
            yield f"{name:<12} {each.value:.3f}  ({each.low:.3f} to {each.high:.3f})"
    yield "Calibration  predicted  observed"
    for group in measured.calibration:
        yield f"{group.predicted:22.3f} {group.observed:9.3f}"


@app.command(epilog="Example: suffice score-part model.json mine.csv --peer bank --id case")
@with_format
def score_part(
    model: ModelPath,
    rows: RowsPath,
    peer: Annotated[str, typer.Option(help="Whose columns the rows hold.")],
    reference: Annotated[
        str, typer.Option("--id", "--reference", help="The column that all parties know a case by.")
    ],
    out: Out = None,
    settings: Settings = None,
    dataset: Dataset = None,
    *,
    file_format: Format,
) -> None:
    """Score one peer's own columns, for people who consented. The part holds no column's value."""
    limit_blas()
    from suffice.part_files import write_part
    from suffice.prediction import Reader, load_reading, read_model
    from suffice_common.parts import peer_terms
    from suffice_common.tables.files import open_table

    trained, reading = read_model(model), load_reading(settings, dataset, file_format)
    terms = peer_terms(trained, peer)
    with destination(out, [model, rows, settings]) as sink, _as_file(rows) as file:
        reader = Reader(open_table(file, reading), terms)
        write_part(trained, peer, reader, reference, sink)
    _say(reader.notes)


@app.command(epilog="Example: suffice combine model.json bank.part.csv insurer.part.csv")
def combine(
    model: ModelPath,
    parts: Annotated[list[Path], typer.Argument(help="What `score-part` wrote at each peer.")],
    out: Out = None,
    partial: Partial = False,
) -> None:
    """Add the peers' parts by reference. The result equals `predict` on the joined rows."""
    limit_blas()
    from suffice.part_files import write_combined
    from suffice.prediction import read_model

    with destination(out, [model, *parts]) as sink:
        done = write_combined(read_model(model), parts, sink, partial=partial)
    _say([f"{done.people:,} references; {done.partial:,} scored without some peer"])
    if done.differing:
        _say([f"peers differ on the shared columns of {done.differing:,}; check those references"])


def _say(lines: Iterable[str]) -> None:
    for line in lines:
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
