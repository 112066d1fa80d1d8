"""What a study would cost and how noisy it would be, known without asking about any row."""

import math

from suffice_common.model import Finding
from suffice_common.privacy import SMALLEST_GROUP, Cost, epsilon_of
from suffice_common.schema import Document, Name, PeerName
from suffice_coordinator.methods.budget import sigma_at
from suffice_coordinator.methods.census import NAME_SHARES
from suffice_coordinator.methods.plan import Part, Plan
from suffice_coordinator.methods.soundness import CLEAR_CLASS

SUMS_SHARE = 0.4  # about what a small table's class sums get
THRESHOLD_SIGMAS = 7  # about where a level's name passes the threshold


class PeerForecast(Document):
    dataset: Name
    features: tuple[Name, ...]
    has_label: bool
    rho: float
    """What the study reserves. What it does not spend returns."""
    epsilon: float | None
    """None for an exact study, which has no such guarantee."""
    delta: float | None
    remaining_rho: float
    """What the dataset would have left."""
    noise_rows: float
    """Roughly the standard deviation, in rows, of the noise on a sum by class."""
    rows_needed: int
    """Roughly how many rows each of two classes needs. Row counts are private, so check this."""


class Forecast(Document):
    feasible: bool = True
    """A study that cannot run gets an error in place of a forecast."""
    needs_approval: bool
    peers: dict[PeerName, PeerForecast]
    epsilon_if_known_to_all: float | None
    """What a person who is in every peer's table would bear."""
    warnings: tuple[Finding, ...]


def forecast(plan: Plan) -> Forecast:
    exact = plan.study.exact
    total = Cost(rho=sum(part.rho for part in plan.parts))
    delta = min(part.dataset.delta for part in plan.parts)
    return Forecast(
        needs_approval=exact,
        peers={part.name: _peer(plan, part) for part in plan.parts},
        epsilon_if_known_to_all=None if exact else epsilon_of(total, delta),
        warnings=plan.findings,
    )


def _peer(plan: Plan, part: Part) -> PeerForecast:
    exact, dataset = plan.study.exact, part.dataset
    noise = sigma_at(part, SUMS_SHARE, 1 + len(part.features))
    naming = 0 if plan.study.classes else THRESHOLD_SIGMAS * sigma_at(part, NAME_SHARES[-1], 1)
    return PeerForecast(
        dataset=dataset.name,
        features=part.features,
        has_label=part.labelled,
        rho=part.rho,
        epsilon=None if exact else epsilon_of(Cost(rho=part.rho), dataset.delta),
        delta=None if exact else dataset.delta,
        remaining_rho=max(dataset.remaining_rho - part.rho, 0),
        noise_rows=noise,
        rows_needed=math.ceil(max(CLEAR_CLASS * noise, naming + SMALLEST_GROUP)),
    )
