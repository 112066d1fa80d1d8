"""Stop before the noise, or a peer's mistake, becomes a model."""

from collections.abc import Mapping, Sequence

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.cells import fold
from suffice_common.errors import TooLittleSignal
from suffice_common.model import Finding
from suffice_common.privacy import SMALLEST_GROUP
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.methods.agreement import check_label_sense
from suffice_coordinator.methods.estimates import is_split, shared_moments
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.weak.labels import Labels

CLEAR_CLASS = 5.0  # sigmas of the noise on its sums that a class's count must reach
BLANK_WORDS = ("na", "n/a", "null", "#n/a", "missing")


def check_labels(plan: Plan, sites: Mapping[tuple[str, ...], Labels]) -> list[Finding]:
    findings = [finding for labels in sites.values() for finding in labels.findings]
    first = next(iter(sites.values()))
    for peers, labels in sites.items():
        findings += _check_classes(peers, plan.study.label, labels)
    moments = [labels.moments for labels in sites.values()]
    by_peer = {peer: own for labels in sites.values() for peer, own in labels.by_peer.items()}
    if len(by_peer) > 1:
        shared = shared_moments(plan, moments) if is_split(plan) else moments[0]
        shared = shared or moments[0].only([])
        sums = {
            peer: (own[:, : 1 + len(shared.mean)], noise) for peer, (own, noise) in by_peer.items()
        }
        check_label_sense(plan.study, first.classes, shared, sums)
        if plan.study.layout == "horizontal" and first.clean:
            findings += _check_absent(first.classes, by_peer)
    if blank := [name for name in first.classes if fold(name) in BLANK_WORDS]:
        message = (
            f'"{blank[0]}" was learnt as a class. If it means that the label is unknown, have '
            'owners declare it missing, or list the real ones in "classes".'
        )
        findings.append(Finding(code="class_may_mean_missing", message=message))
    return findings + _check_signal(plan, moments)


def _check_absent(
    classes: Sequence[str], sums: Mapping[str, tuple[Matrix, float]]
) -> list[Finding]:
    """A peer without a class moves the pooled rates, and with them every probability."""
    counts = {peer: own[:, 0] for peer, (own, _) in sums.items()}
    shares = np.sum(list(counts.values()), axis=0) / np.sum(list(counts.values()))
    absent = [
        f'"{name}" at peer "{peer}"'
        for peer, (_, noise) in sums.items()
        for name, count, share in zip(classes, counts[peer], shares, strict=True)
        if count <= 2 * noise and share * counts[peer].sum() > 6 * noise + 3 * SMALLEST_GROUP
    ]
    message = (
        f"These classes have next to no rows: {', '.join(absent[:10])}. Probabilities follow the "
        "rates of all peers together, so check that every peer's table is complete."
    )
    return [Finding(code="class_absent_at_peer", message=message)] if absent else []


def _check_classes(peers: Sequence[str], label: str, labels: Labels) -> list[Finding]:
    moments = labels.moments
    where = f'peer "{peers[0]}"' if len(peers) == 1 else "all peers together"
    if moments.dispersion > 1:
        where += f", where {moments.dispersion:,.1f} weakly labelled rows count as one"
    noise = moments.sum_noise
    needed = max(CLEAR_CLASS * noise, SMALLEST_GROUP)
    second = np.argsort(moments.counts)[-2]
    if (count := moments.counts[second]) < needed:
        seen = (
            f"about {count:,.0f} rows, against noise of {noise:,.0f}" if noise else "too few rows"
        )
        or_else = f", or {needed / count:.1f} times the epsilon" if noise else ""
        if count <= 3 * noise:
            or_else = ". It may have none: check that it is there, and how it is spelled"
        raise TooLittleSignal(
            f'at {where}, class "{labels.classes[second]}" of "{label}" has {seen}. A model '
            f"needs two classes of about {needed:,.0f} rows{or_else}."
        )
    rare = [
        name for name, count in zip(labels.classes, moments.counts, strict=True) if count < needed
    ]
    message = f"At {where}, these classes have under {needed:,.0f} rows, too few to learn well: "
    return [Finding(code="rare_classes", message=message + ", ".join(rare) + ".")] if rare else []


def _check_signal(plan: Plan, sites: Sequence[ClassMoments]) -> list[Finding]:
    """Does any column differ between the classes by more than sampling and noise explain?"""
    excess = variance = loudest = noise_share = 0.0
    for moments in sites:
        shares = moments.priors[moments.outputs]
        sampling = np.outer(moments.scatter.diagonal(), shares * (1 - shares))
        noise = moments.sum_noise**2 * ((1 - shares) ** 2 + (len(moments.counts) - 1) * shares**2)
        filled = moments.mean > 0
        squares = (moments.contrasts[:, moments.outputs] ** 2 / (sampling + noise + 1e-9))[filled]
        excess += (squares - 1).sum()
        variance += 2 * squares.size
        loudest = max(loudest, squares.max())
        noise_share = max(noise_share, float(np.median(noise / (sampling + noise + 1e-9)[filled])))
    if excess > 3 * variance**0.5 or loudest > 20:
        return []
    if noise_share > 0.5:
        times = noise_share / max(1 - noise_share, 0.01)
        raise TooLittleSignal(
            f'no column stands out from the noise as a predictor of "{plan.study.label}". It '
            f"would match sampling error with {times:.1f} times the rows or {times**0.5:.1f} times "
            'the epsilon. Fewer "features" would also lower it.'
        )
    message = "No column differs between the classes by more than chance. Do not rely on the model."
    return [Finding(code="no_signal", message=message)]
