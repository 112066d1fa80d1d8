"""`make faults`: the fault drill on both databases, then the load drill."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from drills import faults, load
from drills.deployment import PEERS, Deployment
from drills.invariants import violations

LEAST_FAULTS = 200
PATIENCE = 20  # seconds; outlasts a run of faults on one query, and is waited out once a peer


def fault_drill(folder, seed):
    """The faults by kind, and the violations. The folder's name is that of the database."""
    postgres = folder.name == "postgresql"
    kinds = [*faults.UNPRIVILEGED, *faults.DISKS, *[faults.restart_database] * postgres]
    planned = faults.schedule(kinds, f"{seed} {folder.name}")
    planned.append(faults.Fault(faults.lose_peer, "charge committed", PEERS[postgres]))
    with Deployment(
        folder, postgres=postgres, disks=True, tripwires=True, patience=PATIENCE, lease=1
    ) as deployment:
        tally = faults.strike(deployment, planned)
        drawn = [
            (event.who, event.study, event.number)
            for event in deployment.watch.events
            if event.stage == "noise drawn"
        ]
        full = sum(
            bool(faults.DISK_FULL.search(line))
            for server in deployment.servers.values()
            for line in server.log.read_text().splitlines()
        )
        print(
            f"{folder.name}: {tally.during.total()} faults during {tally.studies} studies, and "
            f"{tally.after} as they closed; {len(tally.abandoned)} abandoned; {len(set(drawn))} "
            f"releases, {len(drawn) - len(set(drawn))} draws lost unseen; a full disk was logged "
            f"{full} times"
        )
        return tally.during, violations(deployment, tally.abandoned)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed, began = parser.parse_args().seed, time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="suffice-faults-"))
    folder.chmod(0o711)  # PostgreSQL runs as another user
    print(f"Seed {seed}. If the drill fails, the servers' logs stay in {folder}.")
    with ThreadPoolExecutor() as threads:  # each spends most of its time waiting
        drills = [threads.submit(fault_drill, folder / db, seed) for db in ("sqlite", "postgresql")]
        counts, found = zip(*(drill.result() for drill in drills), strict=True)
    during = sum(counts, Counter())
    print(f"{during.total()} faults during studies: {dict(during.most_common())}")
    problems = [*found[0], *found[1]] or load.drill(folder / "load")
    if during.total() < LEAST_FAULTS:
        problems.append(f"fewer than {LEAST_FAULTS} faults struck during a study")
    if not problems:
        shutil.rmtree(folder)
        print(f"Every invariant held. It took {time.monotonic() - began:.0f} s.")
    return "\n".join(problems) or None


if __name__ == "__main__":
    sys.exit(main())
