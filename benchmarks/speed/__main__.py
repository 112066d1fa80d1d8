"""Times Suffice beside its rivals, and prints the table in docs/speed.md.

    python -m benchmarks.speed --data DIR [CASE ...]

Rivals are installed first. All else runs in a network namespace that has only loopback, so this
needs Linux, `unshare` and `ip`.
"""

import argparse
import compileall
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.cases import CASES, RIVALS, Place, Row
from benchmarks.speed.processes import Failed, Timing
from benchmarks.speed.rival_runs import install

# With process IDs of its own, no server outlives the benchmark, however that ends.
ISOLATE = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
NOBODY = ["--map-user=65534", "--map-group=65534", "--keep-caps"]  # PostgreSQL refuses root
LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "-"]
PACKAGES = ("common", "peer", "coordinator", "client")


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"


def _described(timing: Timing | Failed) -> str:
    if isinstance(timing, Failed):
        return "failed"
    cpu = f" (CPU {_seconds(timing.cpu)})" if timing.cpu else ""
    memory = f"{timing.megabytes:,.0f} MB" if timing.megabytes else ""
    sent = f"{timing.sent:.3g} MB sent" if timing.sent else ""
    return ", ".join(filter(None, [_seconds(timing.seconds) + cpu, memory, sent, timing.quality]))


def _line(row: Row) -> str:
    theirs, ratio, target = _described(row.theirs) if row.theirs else "", "", ""
    if isinstance(row.ours, Timing) and isinstance(row.theirs, Timing):
        times = row.theirs.seconds / row.ours.seconds
        ratio = f"{times:.3g}"
        if row.target:
            target = f"{row.target:.3g}: {'met' if times >= row.target else 'missed'}"
    cells = row.what, _described(row.ours), row.against, theirs, ratio, target
    return f"| {' | '.join(cells)} |"


def _rows(cases: list[str], place: Place) -> Iterator[Row]:
    for case in cases:
        try:
            yield from CASES[case](place)
        except Failed as failure:
            yield Row(f"the rest of {case}", failure)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds NAME.csv.gz tables")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path.home() / ".cache" / "suffice-bench",
        help="keeps the rivals and the generated tables for the next run",
    )
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    arguments = parser.parse_args()
    cases = arguments.cases or list(CASES)
    if unknown := set(cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}. Choose among: {', '.join(CASES)}")
    place = Place(arguments.data.absolute(), arguments.cache.absolute())
    if not arguments.isolated:
        for case in RIVALS.keys() & cases:
            install(RIVALS[case], place.cache)
        for package in PACKAGES:
            compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
        again = [sys.executable, "-m", "benchmarks.speed", "--isolated", *sys.argv[1:]]
        return subprocess.run([*ISOLATE, *NOBODY, *LOOPBACK, *again], check=False).returncode
    print(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f} at the start.\n")
    print("| Case | Suffice | Against | Its result | Ratio | Target |")
    print("|---|---|---|---|---|---|")
    failures = []
    for row in _rows(cases, place):
        print(_line(row), flush=True)
        failures += [f"{row.what}: {t}" for t in (row.ours, row.theirs) if isinstance(t, Failed)]
    print(*failures, sep="\n\n", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
