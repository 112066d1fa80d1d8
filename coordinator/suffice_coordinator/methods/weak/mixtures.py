"""Labels of the kinds where each row is in one group: clean, noisy, marked, in a set or a pair."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from suffice_common.arrays import Matrix, Vector
from suffice_common.errors import InvalidStudy, TooLittleSignal
from suffice_common.privacy import SMALLEST_GROUP
from suffice_common.supervision import (
    Complementary,
    Noisy,
    PositiveNegativeUnlabeled,
    PositiveUnlabeled,
    SimilarDissimilar,
    Supervision,
    UnlabeledUnlabeled,
)
from suffice_coordinator.learning import mixing
from suffice_coordinator.learning.mixing import Mixing
from suffice_coordinator.learning.moments import best_totals
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange
from suffice_coordinator.methods.sites import group_sums, moments_of
from suffice_coordinator.methods.weak.labels import Labels, backward, forward


def read_mixture(plan: Plan, exchanges: Sequence[Exchange], peers: Sequence[str]) -> Labels:
    kind = plan.study.supervision
    found = {peer: group_sums(exchanges, peer) for peer in peers}
    query = found[peers[0]][0]
    groups = query.label.levels if query.label else ()
    sums = {peer: release.values[0] for peer, (_, release) in found.items()}
    sizes = {peer: np.maximum(best_totals(own, query.columns), 1e-6) for peer, own in sums.items()}
    sigmas = {peer: release.sigma for peer, (_, release) in found.items()}

    # Shares are those of all peers' rows together, one of which may hold a single group.
    together = np.sum(list(sizes.values()), axis=0)
    noise = math.hypot(*sigmas.values())
    shares = _shares(kind, groups, together, noise)
    if shares is None:
        classes = groups
        mixings = {p: Mixing(_transition(kind, p, classes), sizes[p]) for p in peers}
        excess = sum((each.dispersion - 1) * each.sizes.sum() for each in mixings.values())
        dispersion = 1 + excess / together.sum()
    else:
        _check_filled(plan.study.label, groups, shares, together, noise)
        classes, common = kind.classes, Mixing.of_shares(shares, together, noise)
        mixings, dispersion = dict.fromkeys(peers, common), common.dispersion

    own = {p: (mixings[p].unmix(sums[p]), sigmas[p] * mixings[p].amplification) for p in peers}
    blocks = np.sum([each for each, _ in own.values()], axis=0)
    moments = moments_of(exchanges, peers, blocks, math.hypot(*(s for _, s in own.values())))
    by_peer = {
        peer: (
            np.column_stack([best_totals(each, query.columns), each[:, 1:]]) / dispersion,
            sigma / dispersion,
        )
        for peer, (each, sigma) in own.items()
    }
    prior = getattr(kind, "prior", None)
    corrected = forward if _is_forward(kind, mixings) else backward
    return Labels(
        classes,
        moments.thinned(1 if plan.study.penalty else dispersion),
        corrected(mixings, plan.study.exact),
        mixings,
        population=None if prior is None else np.array([1 - prior, prior]),
        by_peer=by_peer if shares is None else {},
    )


def _check_filled(
    label: str, groups: Sequence[str], shares: Matrix, sizes: Vector, noise: float
) -> None:
    filled = sizes >= max(3 * noise, SMALLEST_GROUP)
    if len(np.unique(shares[filled], axis=0)) < 2:
        lacking = (
            f'"{name or "(blank)"}"' for name, ok in zip(groups, filled, strict=True) if not ok
        )
        raise TooLittleSignal(
            f'too few rows have "{label}" set to {" or ".join(lacking)} to tell the classes apart. '
            'Add rows, or check the values in "supervision".'
        )


def _is_forward(kind: Supervision, mixings: Mapping[str, Mixing]) -> bool:
    """For labels that are clean, the two corrections are one, and backward is the plainer."""
    weak = not all(each.is_identity for each in mixings.values())
    return weak and getattr(kind, "correction", "forward") == "forward"


def _transition(kind: Supervision, peer: str, classes: Sequence[str]) -> Matrix:
    if isinstance(kind, Complementary):
        return mixing.complementary_transition(len(classes))
    try:
        given = kind.matrix(peer, classes) if isinstance(kind, Noisy) else None
    except ValueError:
        raise InvalidStudy(
            f'the study\'s classes are {", ".join(classes)}. Name just these in the "transition".'
        ) from None
    return np.eye(len(classes)) if given is None else given


def _shares(kind: Supervision, groups: Sequence[str], sizes: Vector, noise: float) -> Matrix | None:
    """(groups, classes), for the kinds that state each class's share of a group."""
    match kind:
        case PositiveUnlabeled(prior=float(prior)) | PositiveNegativeUnlabeled(prior=prior):
            marks = np.eye(3, 2)
            marks[0, 0] = isinstance(kind, PositiveNegativeUnlabeled)
            try:
                together = kind.sampled == "together"
                return mixing.marked_shares(prior, sizes, marks, noise, together=together)
            except ValueError as error:
                raise InvalidStudy(f"{error}.") from None
        case UnlabeledUnlabeled():
            return np.array([[1 - kind.sets[name], kind.sets[name]] for name in groups])
        case SimilarDissimilar():
            return mixing.pair_shares(kind.prior)
    return None
