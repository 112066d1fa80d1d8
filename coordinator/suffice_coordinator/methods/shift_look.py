"""Under noise, a cheap first look at the sources' moments tells whether to weigh their rows.

If so, their unweighted moments are of little further use, and the steps get what they would have
cost. If not, the rest is asked for and averaged with the first look, so that nothing is lost.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suffice_common.errors import PeersDisagree, TooLittleSignal
from suffice_common.protocol import Release
from suffice_common.queries import Blocks, Moments
from suffice_coordinator.methods.budget import Budget, Shares
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method
from suffice_coordinator.methods.shift import leave_room, read_target
from suffice_coordinator.methods.sites import Site, ask_moments
from suffice_coordinator.methods.soundness import check_labels
from suffice_coordinator.methods.weak.stages import read_labels

LOOK = 0.3  # of the moments' budget; a shift that is worth weights shows at under twice the noise


def first_look(plan: Plan, shares: Shares) -> Shares:
    """The shares of a study that ends up weighting. One that cannot keeps its own."""
    study = plan.study
    if not study.target or study.exact or study.shift.kind == "class_rates" or not shares.steps:
        return shares
    saved = (1 - LOOK) * (shares.sums + shares.gram)
    return replace(
        shares, sums=LOOK * shares.sums, gram=LOOK * shares.gram, rest=shares.rest + saved
    )


def look_again(
    plan: Plan, exchanges: Sequence[Exchange], budget: Budget, site: Site, shares: Shares
) -> Method[Shares]:
    """Ask for the rest of the moments, unless the first look will do. Returns the shares to use."""
    look = first_look(plan, shares)
    if look == shares or _settles_on_weights(plan, exchanges, site, look):
        return look
    yield from ask_moments(site, budget, shares.sums - look.sums, shares.gram - look.gram)
    return shares


def _settles_on_weights(
    plan: Plan, exchanges: Sequence[Exchange], site: Site, look: Shares
) -> bool:
    """No refusal or warning about the labels, and no close call, may rest on the first look."""
    try:
        labels = read_labels(plan, exchanges)
        doubts, target = check_labels(plan, labels), read_target(plan, exchanges, labels)
    except (TooLittleSignal, PeersDisagree):
        return False
    if doubts or not target or target.mixture.promising:
        return False
    return leave_room(plan, target, site, look).weighted > 0


def as_one_look(plan: Plan, exchanges: Sequence[Exchange]) -> Sequence[Exchange]:
    """The exchanges, with a source's two looks at the same moments averaged into one."""
    if not plan.study.target:
        return exchanges
    found: dict[object, Exchange] = {}
    for number, each in enumerate(exchanges):
        query = each.query
        looks = isinstance(query, Moments) or (isinstance(query, Blocks) and query.columns)
        key = (each.peer, query.kind) if looks else number
        if key in found:
            found[key] = replace(each, release=_averaged(found[key].release, each.release))
        else:
            found[key] = each
    return list(found.values())


def _averaged(first: Release, second: Release) -> Release:
    """By inverse variance, which is as good as one release at the cost of both."""
    variance = 1 / (first.scale**-2 + second.scale**-2)
    sums = variance * (first.sums / first.scale**2 + second.sums / second.scale**2)
    return Release(
        np.rint(sums).astype(np.int64), first.unit, variance**0.5, first.cost + second.cost
    )
