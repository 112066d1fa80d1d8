"""Try a key before relying on it: do the peers' bucket counts rise and fall together?"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.encoding import Encoding
from suffice_common.protocol import Release
from suffice_common.queries import Buckets, Query, Step
from suffice_common.weightings import Hashing, Relay
from suffice_coordinator.methods.budget import Budget, share_for
from suffice_coordinator.methods.census import Census
from suffice_coordinator.methods.plan import Part, Plan
from suffice_coordinator.methods.rounds import Method, Round

MOST_CELLS = 1 << 15  # in one release; each bucket is a sample, and more only cost time
EXACT_ROWS = 20  # to a bucket, so that hardly any falls under the 10 that exact mode blanks
TEACHING = 0.58  # of the label holder's budget: all that the others learn comes through it
ALIGNING = 0.2  # of each labelled peer's


@dataclass(frozen=True)
class Links:
    overlaps: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each peer, the share of its rows that each peer it can learn from also holds."""
    crowding: float = 1.0
    """How many rows share a key, seen from a typical row."""
    teacher: str | None = None
    """Set when some peers lack the label."""

    def share(self, peer: str) -> float:
        """How much of what the peer has left to keep for the key."""
        if not any(peer in sources for sources in self.overlaps.values()):
            return 0.0
        return TEACHING if self.teacher else ALIGNING


def hashing_for(plan: Plan, rows: float, per_bucket: float, outputs: int, turn: int) -> Hashing:
    """Each `turn` deals the keys anew, so that the strangers in a bucket differ."""
    study = plan.study
    per_bucket = EXACT_ROWS if study.exact else per_bucket
    salt = hashlib.sha256(f"{study.seed} {turn} {sorted(study.peers)}".encode()).digest()
    buckets = int(np.clip(rows / per_bucket, 2, MOST_CELLS // outputs))
    return Hashing(key=study.key, salt=int.from_bytes(salt[:6]), buckets=buckets)


def label_at(part: Part, census: Census) -> Encoding | None:
    return census.label if part.labelled else None


def relay_step(
    hashing: Hashing,
    values: Matrix,
    crowding: float,
    rho: float,
    label: Encoding | None,
    columns: Sequence[Encoding] = (),
) -> tuple[Step, float, float]:
    """A step that relays (outputs, buckets) `values`; what to multiply its answer by; and the
    variance of a relayed value.

    Under noise a tight clip pays. It weakens normal values by a known factor.
    """
    values = values - values.mean(axis=1, keepdims=True)
    variance = float(np.mean(values**2)) + 1e-12
    lengths = np.linalg.norm(values, axis=0) + 1e-12
    # When many rows share a key, the buckets that matter are the few large ones.
    tight = (1.8 if len(values) == 1 else 1.2) * math.sqrt(len(values) * variance)
    clip = tight if rho and crowding == 1 else float(lengths.max())
    clipped = values * np.minimum(clip / lengths, 1)
    kept = (clipped * values).sum() / ((values**2).sum() + 1e-12) or 1.0
    clipped -= clipped.mean(axis=1, keepdims=True)
    relay = Relay(hashing=hashing, values=(clipped / clip).round(4).tolist())
    return (
        Step(rho=rho, label=label, columns=columns, weighting=relay, clip=1),
        clip / kept,
        variance,
    )


def try_key(plan: Plan, budget: Budget, census: Census) -> Method[Links]:
    if not plan.study.key or len(plan.parts) < 2:
        return Links()
    students = [part for part in plan.parts if not part.labelled]
    sources, learners = (plan.labelled[:1], students) if students else (plan.parts, plan.parts)
    hashing = hashing_for(plan, min(census.rows[part.name] for part in sources), 16, 1, turn=0)
    asks: list[tuple[str, Query]] = []
    for part in sources:
        share = share_for(part, math.sqrt(census.rows[part.name]) / 25, 1, 0.005, 0.06)
        query = Buckets(rho=budget.take(part, share), label=census.label, hashing=hashing)
        asks.append((part.name, query))
    releases = yield Round("trying the key", asks)
    counts = {part.name: release for part, release in zip(sources, releases, strict=True)}
    crowding = max(_crowding(release) for release in releases)

    pairs = [(part, name) for part in learners for name in counts if name != part.name]
    steps = [
        relay_step(
            hashing,
            counts[name].values,
            crowding,
            budget.take(part, 0.01 / len(sources)),
            label_at(part, census),
        )
        for part, name in pairs
    ]
    asks = [(part.name, step[0]) for (part, _), step in zip(pairs, steps, strict=True)]
    answers = yield Round("trying the key", asks)
    overlaps: dict[str, dict[str, float]] = {part.name: {} for part in learners}
    for (part, name), (_, factor, variance), answer in zip(pairs, steps, answers, strict=True):
        rows = census.rows[part.name]
        seen = factor * float(answer.values.sum()) / rows
        doubt = math.sqrt(crowding * variance * rows + (factor * answer.sigma) ** 2) / rows
        most = min(census.rows[name] / rows, 1)
        if seen > max(3 * doubt, 0.1):
            # Counts of a crowded key move together whoever holds it, so the overlap is assumed.
            overlaps[part.name][name] = most if crowding > 1 else min(seen + doubt / 2, most)
    return Links(overlaps, crowding, sources[0].name if students else None)


def _crowding(counts: Release) -> float:
    """Counts of distinct keys vary like Poisson's. Exactly 1 unless they clearly vary more."""
    values = counts.values[0]
    mean = max(float(values.mean()), 1.0)
    excess = (values.var() - counts.sigma**2) / mean
    doubt = (1 + counts.sigma**2 / mean) * math.sqrt(2 / len(values))
    return float(excess) if excess > 1.3 + 4 * doubt else 1.0
