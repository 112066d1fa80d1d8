"""`suffice.simulate`: a real federation on this machine, from files or data frames."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from suffice import simulation
from suffice.documents import Fields, document
from suffice.frames import Source, to_polars
from suffice.model import Model
from suffice_common.study import Study


def simulate(
    study: Study | Fields,
    tables: Mapping[str, Source],
    *,
    epsilon: float | None = None,
    exact: bool = False,
    progress: Callable[[str], object] | None = None,
) -> Model:
    """Train on a table for each peer, with a process for each and TLS between them.

    `epsilon` is each owner's budget for the study, 3 by default. `exact` releases sums without
    noise, and so without privacy. A table in memory passes through a private temporary file.
    """
    checked = document(Study, study, exact=exact or None)
    with TemporaryDirectory(prefix="suffice-") as folder:
        files = {
            name: _as_file(table, Path(folder, f"table-{place}.parquet"))
            for place, (name, table) in enumerate(tables.items())
        }
        return Model(simulation.run(checked, files, epsilon, progress or (lambda line: None)))


def _as_file(table: Source, spare: Path) -> Path:
    if isinstance(table, str | PathLike):
        return Path(table)
    to_polars(table).write_parquet(spare)
    return spare
