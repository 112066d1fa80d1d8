"""The two things that a method does with supervision: ask what it needs, and read the labels."""

from collections.abc import Sequence

from suffice_common.supervision import Proportions
from suffice_coordinator.methods.budget import Budget, Shares
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method, together
from suffice_coordinator.methods.sites import Site, ask_moments, group_sums, site_peers
from suffice_coordinator.methods.weak import anchors, bags, mixtures, tallies
from suffice_coordinator.methods.weak.labels import Labels

PLAIN_SUMS = 0.25  # of the share for sums, where a tally takes the rest


def trial_share(plan: Plan) -> float:
    """How much of a site's budget goes to finding out what the labels mean."""
    kind = plan.study.supervision
    if isinstance(kind, Proportions) and kind.proportions and kind.estimator not in ("mm", "lmm"):
        return 0.4
    return 0.12 if anchors.is_estimated(kind) else 0.0


def ask_labels(
    plan: Plan,
    exchanges: Sequence[Exchange],
    site: Site,
    classes: tuple[str, ...],
    budget: Budget,
    shares: Shares,
) -> Method[None]:
    kind, plain = plan.study.supervision, shares.sums * (1 if site.label else PLAIN_SUMS)
    asking = [ask_moments(site, budget, plain, shares.gram)]
    if site.label is None:
        asking.append(tallies.ask_tallies(plan.study, site, classes, budget, shares.sums - plain))
    yield from together(asking)
    if isinstance(kind, Proportions) and shares.trial:
        yield from bags.alternate(plan, kind, exchanges, site, budget, shares.trial)
    elif shares.trial:
        yield from anchors.ask_anchors(plan, exchanges, site, budget, shares.trial)


def read_labels(plan: Plan, exchanges: Sequence[Exchange]) -> dict[tuple[str, ...], Labels]:
    """For each site. The plan's supervision must leave nothing to estimate."""
    return {peers: _read(plan, exchanges, peers) for peers in site_peers(plan)}


def _read(plan: Plan, exchanges: Sequence[Exchange], peers: Sequence[str]) -> Labels:
    kind = plan.study.supervision
    if isinstance(kind, Proportions) and kind.proportions:
        return bags.read_bags(plan, kind, exchanges, peers)
    if group_sums(exchanges, peers[0])[0].label is None:
        return tallies.read_tallies(plan, exchanges, peers)
    return mixtures.read_mixture(plan, exchanges, peers)
