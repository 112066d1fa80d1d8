"""The plan of a refit: the study's own, with fewer peers or columns or other settings."""

from dataclasses import replace

from suffice_common.cells import fold
from suffice_common.errors import InvalidStudy, UnknownColumn, UnknownPeer, suggest
from suffice_common.study import Refit
from suffice_coordinator.methods.plan import Plan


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
    updates["supervision"] = changes.supervision or study.supervision
    return replace(plan, study=study.model_copy(update=updates), parts=parts)
