"""One table from each source that a peer reads, with the servers that some of them need."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.processes import background, timed, wait_until
from benchmarks.speed.product import CSV, SUFFICE, Source
from drills.postgres import Postgres

SCHEDULER = "tcp://127.0.0.1:8786"


@contextmanager
def every_source(folder: Path) -> Iterator[dict[str, Source]]:
    """For a folder of one peer."""
    formats = [sys.executable, "-m", "benchmarks.speed.formats", folder / "peer0.csv"]
    if not (folder / "peer0.xlsx").exists():
        timed(formats)
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        home, dask, cores = Path(scratch), SUFFICE.with_name("dask"), os.cpu_count()
        url = stack.enter_context(Postgres(home / "postgres", durable=False)).url
        timed([*formats, url])
        (home / "url").write_text(url)
        for command in (
            ["scheduler", f"--host={SCHEDULER}"],
            ["worker", SCHEDULER, f"--nworkers={cores}", "--nthreads=1"],
        ):
            stack.enter_context(background([dask, *command, "--no-dashboard"], home))
        wait_until(lambda: (home / "log").read_text().count("Registered to") == cores, home)
        yield {
            "CSV": CSV,
            "CSV with a person column": {
                "path": "PEER.people.csv",
                "person": "person",
                "rows_per_person": 2,
            },
            "gzip": {"path": "PEER.csv.gz"},
            "Parquet": {"path": "PEER.parquet"},
            "Excel": {"path": "PEER.xlsx"},
            "SQLite": {"path": "PEER.db", "table": "data"},
            "PostgreSQL": {"url_file": str(home / "url"), "table": "data"},
            "a folder": {"path": "PEER"},
            "a folder, on Dask": {"path": "PEER", "scheduler": SCHEDULER},
        }
