"""Train on the synthetic tables, and set the result beside working alone and pooling."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from suffice.demo import tables
from suffice.simulation import Federation, Progress, federation
from suffice.validation import validate
from suffice_common.cells import Cells
from suffice_common.model import ModelFile
from suffice_common.study import Study

TEST_ROWS = 10_000


@contextmanager
def demonstration(folder: Path, progress: Progress) -> Iterator[Federation]:
    """Train and print the comparison. The federation runs until the block ends."""
    sources = tables.write_tables(folder)
    (folder / "study.json").write_text(json.dumps(tables.STUDY) + "\n", encoding="utf-8")
    test = tables.people(TEST_ROWS, seed=2)
    cases = np.char.add("A-", np.arange(1, TEST_ROWS + 1).astype(str))
    tables.write_table({"case": cases} | test, folder / "applicants.csv")

    started = time.perf_counter()
    with federation(sources) as running:
        joint = running.train(Study.model_validate(tables.STUDY), progress)
        seconds = time.perf_counter() - started
        (folder / "model.json").write_text(joint.model_dump_json() + "\n", encoding="utf-8")
        progress("training each organisation alone, and on the pooled table, without noise")
        _compare(joint, dict(_references(folder, sources)), test, seconds)
        yield running


def _compare(
    joint: ModelFile, references: dict[str, ModelFile], test: tables.Table, seconds: float
) -> None:
    models = {
        **{f"{name} alone, no noise": references[name] for name in joint.study.peers},
        "all three with Suffice, private": joint,
        "pooled table, no noise (the ceiling)": references["pooled"],
    }
    quality = Table("model", "AUC", title=f"On {TEST_ROWS:,} new synthetic people")
    for name, model in models.items():
        quality.add_row(name, f"{_auc(model, test):.3f}", style="bold" if model is joint else None)
    left = Table(
        "peer", "rows kept", "releases", "noisy sums", "epsilon", title="What left each peer"
    )
    for name, spent in joint.privacy.items():
        figures = (f"{n:,}" for n in (tables.ROWS, spent.releases, spent.values))
        left.add_row(name, *figures, f"{spent.epsilon:.2f}")
    console = Console()
    console.print(quality, left)
    console.print(f"No row left a peer and nobody was matched. Training took {seconds:.1f} s.")


def _references(folder: Path, sources: dict[str, Path]) -> Iterator[tuple[str, ModelFile]]:
    pooled = tables.write_table(tables.people(tables.ROWS, seed=0), folder / "pooled.csv")
    sources = {**sources, "pooled": pooled}
    with federation(sources, exact=True) as running:
        for name in sources:
            study = Study(peers=(name,), layout="horizontal", label=tables.LABEL, exact=True)
            yield name, running.train(study)
    pooled.unlink()


def _auc(model: ModelFile, test: tables.Table) -> float:
    rows = {name: Cells.of(test[name].tolist()) for name in model.columns}
    classes = Cells.of(test[tables.LABEL].tolist()).match(model.classes)
    return validate(model.probabilities(rows), classes).auc.value
