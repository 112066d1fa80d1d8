"""The plan of a refit: the study's own, with fewer peers or columns or other settings."""

from collections.abc import Sequence
from dataclasses import replace

from suffice_common.cells import fold
from suffice_common.errors import InvalidStudy, UnknownColumn, UnknownPeer, suggest
from suffice_common.study import Correction, Refit, Study
from suffice_common.supervision import Noisy, Supervision
from suffice_coordinator.methods.pairings import check_pairing
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.weak.anchors import is_estimated
from suffice_coordinator.methods.weak.groups import grouping


def narrowed(plan: Plan, changes: Refit) -> Plan:
    study = plan.study
    for peer in changes.peers or ():
        if peer not in study.peers:
            raise UnknownPeer(
                f'"{peer}" took no part in the study.{suggest(peer, study.peers)} Change "peers".'
            )
    wanted = set(map(fold, plan.features if changes.features is None else changes.features))
    for name in changes.features or ():
        if fold(name) not in map(fold, plan.features):
            raise UnknownColumn(
                f'"{name}" is no feature of the study.{suggest(name, plan.features)} '
                'Change "features".'
            )
    parts = tuple(
        replace(part, features=tuple(name for name in part.features if fold(name) in wanted))
        for part in plan.parts
        if part.name in (changes.peers or study.peers)
    )
    if not any(part.labelled for part in parts):
        raise InvalidStudy(
            f'none of these peers has "{study.label}". Add one that does to "peers".'
        )
    updates = changes.model_dump(exclude_none=True, exclude={"supervision"})
    updates["peers"] = tuple(part.name for part in parts)
    updates["datasets"] = {p: name for p, name in study.datasets.items() if p in updates["peers"]}
    updates["supervision"] = _supervision(study, changes.supervision, updates["peers"])
    if study.target not in updates["peers"]:
        updates |= {"target": None, "shift": Correction()}
    changed = study.model_copy(update=updates)
    check_pairing(
        changed, [p.name for p in plan.parts if not p.labelled and p.name != study.target]
    )
    return replace(plan, study=changed, parts=parts)


def _supervision(study: Study, asked: Supervision | None, peers: Sequence[str]) -> Supervision:
    """Rates, priors and shares may change. What the rows were summed by may not."""
    old, new = study.supervision, asked or study.supervision
    if new.kind != old.kind or _summed_by(study, new) != _summed_by(study, old):
        raise InvalidStudy(
            f'a refit keeps the study\'s kind of supervision ("{old.kind}") with its classes, '
            "columns, sets and bags. Change only rates, priors and shares, or start a new study."
        )
    if is_estimated(new) and not is_estimated(old):
        raise InvalidStudy('the study released nothing to "estimate" from. Give the figures.')
    if isinstance(new, Noisy):
        if strangers := sorted(set(new.peers) - set(study.peers)):
            raise UnknownPeer(f'"{strangers[0]}" took no part in the study. Change "supervision".')
        return new.model_copy(update={"peers": {p: t for p, t in new.peers.items() if p in peers}})
    return new


def _summed_by(study: Study, kind: Supervision) -> object:
    if isinstance(kind, Noisy):
        return None  # its classes may have been found, so `Noisy.matrix` checks them
    free = {"prior", "sampled", "correction", "sets", "proportions", "estimator", "similarity"}
    groups = kind.classes and grouping(study.model_copy(update={"supervision": kind}), kind.classes)
    return kind.model_dump(exclude=free), groups, sorted(kind.classes)
