"""How fast a coordinator may make the ledger grow.

The privacy budget does not bound that: a study that is closed unused, or a query for a tiny rho,
costs next to nothing and is kept for ever.
"""

import math
import shutil
import time

from suffice_common.errors import RateLimited, StoreUnavailable
from suffice_common.protocol import Admit
from suffice_common.queries import Query
from suffice_common.wire.chunks import MIB
from suffice_peer.config import PeerConfig
from suffice_peer.gate.ledger import Books, Volume
from suffice_peer.gate.policy import MAX_STUDY_VALUES

DAY = 24 * 3600
PLAN_BYTES_PER_DAY = 64 * MIB  # a plan takes about 1 KiB, or 1 MiB if it declares 5,000 columns
QUERIES_PER_STUDY = 100  # on a day's average; a study needs some tens
VALUES_PER_DAY = 2 * MAX_STUDY_VALUES  # 1.6 GB; a usual study takes under 1 MB
SPARE_BYTES = 128 * MIB  # left free, so that the owner can still pause, reject and export
VALUE_BYTES = 16  # 8 in the ledger, and as many in its journal


def check_study(books: Books, plan: Admit, config: PeerConfig) -> None:
    size = len(plan.model_dump_json().encode())
    most = Volume(config.studies_per_day, PLAN_BYTES_PER_DAY)
    _check_rate(books.plans_since(time.time() - DAY), size, most, "studies", "bytes")
    check_disk(config, size)


def check_query(books: Books, query: Query, config: PeerConfig) -> None:
    size = math.prod(query.shape)
    most = Volume(config.studies_per_day * QUERIES_PER_STUDY, VALUES_PER_DAY)
    _check_rate(books.charges_since(time.time() - DAY), size, most, "queries", "sums")
    check_disk(config, size * VALUE_BYTES)


def _check_rate(recent: Volume, size: int, most: Volume, things: str, unit: str) -> None:
    if recent.count >= most.count or recent.size + size > most.size:
        raise RateLimited(
            f"in 24 hours this peer takes {most.count:,} {things}, of {most.size:,} {unit} in all. "
            'Wait, or ask its owner about "studies_per_day".'
        )


def check_disk(config: PeerConfig, size: int) -> None:
    if shutil.disk_usage(config.state).free < SPARE_BYTES + size:
        raise StoreUnavailable(f"the disk of {config.state} is nearly full. Make room.")
