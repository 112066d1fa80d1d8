"""The owner's terms: with whom, and for what, a dataset may be used.

They are checked against the plan, which is the coordinator's word. They bind an honest
coordinator, and leave a dishonest one's claim on record. Columns and budgets bind both.
"""

from suffice_common.cells import fold
from suffice_common.errors import Refused
from suffice_common.protocol import Admit
from suffice_peer.config import DatasetConfig


def check_terms(plan: Admit, peer: str, dataset: DatasetConfig) -> None:
    """A refusal does not list what is allowed: an owner's other partners are its own affair."""
    study = plan.study
    labels = None if dataset.labels is None else tuple(map(fold, dataset.labels))
    for setting, allowed, asked in (
        ("partners", dataset.partners, [other for other in study.peers if other != peer]),
        ("labels", labels, [fold(study.label)]),
        ("layouts", dataset.layouts, [study.layout]),
        ("supervision", dataset.supervision, [study.supervision.kind]),
    ):
        for name in asked:
            if allowed is not None and name not in allowed:
                raise Refused(
                    f'the owner has not listed "{name}" in the "{setting}" of dataset '
                    f'"{plan.dataset}". Change the study, or ask the owner.'
                )


def needs_owner(plan: Admit, dataset: DatasetConfig) -> bool:
    return plan.study.exact or dataset.require_approval
