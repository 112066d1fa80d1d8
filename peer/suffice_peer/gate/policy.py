"""What a peer agrees to. Each refusal is written from the request, the config and the ledger.

Nothing here can see a row, so neither can a refusal or the time that it takes.
"""

import math
from collections.abc import Iterable
from fractions import Fraction

from suffice_common.cells import fold
from suffice_common.errors import (
    BudgetSpent,
    Conflict,
    InvalidRequest,
    LimitExceeded,
    Refused,
    SnapshotChanged,
    UnknownColumn,
    suggest,
)
from suffice_common.privacy import THRESHOLD_SHARE, Cost
from suffice_common.protocol import Admit, DatasetOffer
from suffice_common.queries import MAX_VALUES, Buckets, Moments, Query, Scores, Step
from suffice_common.weightings import Posterior
from suffice_peer.config import DatasetConfig
from suffice_peer.gate.ledger import Balance, Entry, State
from suffice_peer.gate.queries import level_columns

MAX_OPEN_STUDIES = 64  # and as many awaiting approval; a coordinator runs a few at a time
MAX_QUERIES = 1_000  # in one study, which needs some tens
MAX_STUDY_VALUES = 5 * MAX_VALUES  # the ledger keeps each one, so this is 800 MB of disk
MAX_WORK = 1_000_000  # products for each row in one query: the Gram matrix of 1,400 columns
# A coordinator's shares of a budget may add up to a hair more than the whole. The last is then
# charged what is left and gets the noise for that, so the tolerance never spends anything.
ROUNDING = 1e-6


def check_plan(plan: Admit, peer: str, offer: DatasetOffer) -> None:
    """Checked at admission and again for each query, since the owner may change the config."""
    if peer not in plan.study.peers:
        raise Refused(f'the study does not list "{peer}". Add it to "peers".')
    check_snapshot(offer.name, plan.snapshot, offer.snapshot)
    if unknown := _first_outside(plan.columns, offer.columns):
        raise UnknownColumn(
            f'dataset "{offer.name}" has no column "{unknown}" on offer.'
            f"{suggest(unknown, offer.columns)} It offers: {', '.join(offer.columns)}."
        )
    if plan.study.exact and not offer.allows_exact:
        raise Refused(
            f'dataset "{offer.name}" gives no sums without noise. Remove "exact" from the study, '
            'or ask the owner to set "allow_exact".'
        )


def check_snapshot(dataset: str, pinned: str, current: str) -> None:
    if pinned != current:
        raise SnapshotChanged(
            f'dataset "{dataset}" has been published anew since the study was planned. '
            "Start the study again."
        )


def remaining(dataset: DatasetConfig, balance: Balance) -> float:
    return _round_down(Fraction(dataset.lifetime_rho) - balance.spent - balance.reserved)


def reservation(rho: float, offer: DatasetOffer) -> float:
    """What to set aside for a study that asks for `rho`."""
    if not _covers(offer.study_rho, rho):
        raise Refused(
            f'the study asks for rho {rho:.4g}, and dataset "{offer.name}" allows one study '
            f'{offer.study_rho:.4g}. Lower "epsilon" in the study.'
        )
    if not _covers(offer.remaining_rho, rho):
        raise BudgetSpent(
            f'the study asks for rho {rho:.4g}, and dataset "{offer.name}" has '
            f'{offer.remaining_rho:.4g} left. Lower "epsilon", or ask the owner to renew it.'
        )
    return min(rho, offer.study_rho, offer.remaining_rho)


def check_query(query: Query, plan: Admit, entry: Entry) -> None:
    if entry.state is not State.OPEN:
        raise Conflict(f'study "{entry.id}" is {entry.state}, not open. Admit a study first.')
    if stranger := _first_outside(sorted(query.reads), plan.columns):
        raise Refused(f'the study was not admitted to read "{stranger}". Start one that names it.')
    if (work := _work(query)) > MAX_WORK:
        raise LimitExceeded(
            f"the query takes {work:,} products for each row, and a peer allows {MAX_WORK:,}. "
            "Use fewer columns or classes."
        )


def check_room(query: Query, entry: Entry) -> None:
    """Whether the study may ask one more query."""
    values = math.prod(query.shape) + sum(charge.size for charge in entry.charges)
    if len(entry.charges) >= MAX_QUERIES or values > MAX_STUDY_VALUES:
        raise LimitExceeded(
            f"a study may ask a peer at most {MAX_QUERIES:,} queries, for {MAX_STUDY_VALUES:,} "
            "values in all. Use fewer columns or classes."
        )


def price(query: Query, entry: Entry, dataset: DatasetConfig, balance: Balance) -> Cost:
    """What to charge for a query under noise."""
    if query.rho == 0:
        raise InvalidRequest('a query under noise needs a "rho" above 0.')
    # The reservation is the tightest of the three, unless the owner has since lowered a budget.
    unspent = Fraction(dataset.lifetime_rho) - balance.spent
    left = _round_down(min(entry.unspent, Fraction(dataset.study_rho) - entry.spent, unspent))
    if not _covers(left, query.rho):
        raise BudgetSpent(
            f'the query asks for rho {query.rho:.4g}, and study "{entry.id}" has {left:.4g} left. '
            "Start another study."
        )
    rho = min(query.rho, left)
    if not level_columns(query):
        return Cost(rho=rho)
    # Delta goes with rho, so both run out together. The second rate binds after a config change.
    allowance = Fraction(THRESHOLD_SHARE * dataset.delta)
    rate = min(allowance / Fraction(dataset.lifetime_rho), (allowance - balance.delta) / unspent)
    if rate <= 0:
        raise BudgetSpent("the dataset's delta is spent. Ask the owner to renew the budget.")
    return Cost(rho=rho, delta=_round_down(rate * Fraction(rho)))


def _work(query: Query) -> int:
    match query:
        case Moments():
            return sum(math.comb(len(panel) + 1, 2) for panel in query.panels)
        case Step(weighting=Posterior()):
            return query.shape[0] * (len(query.columns) + query.label_count)
        case Step() | Buckets():
            return query.shape[0] * len(query.columns)
        case Scores():
            return len(query.models) * query.outputs * len(query.columns)
    return len(query.reads)


def _first_outside(names: Iterable[str], allowed: Iterable[str]) -> str | None:
    folded = set(map(fold, allowed))
    return next((name for name in names if fold(name) not in folded), None)


def _covers(available: float, asked: float) -> bool:
    return available >= asked * (1 - ROUNDING) and (available > 0 or asked == 0)


def _round_down(amount: Fraction) -> float:
    nearest = float(max(amount, Fraction()))
    return nearest if nearest <= amount else math.nextafter(nearest, 0)
