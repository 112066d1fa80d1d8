"""The ledger in an owner's words.

Names in a plan come from the coordinator. They are shown by `repr`, so that a control character
in one cannot redraw the terminal and hide what the owner is approving.
"""

from collections.abc import Iterable

from suffice_common.privacy import SMALLEST_GROUP
from suffice_common.protocol import Admit
from suffice_peer.admin import BudgetReport, StudyReport, epsilon
from suffice_peer.config import DatasetConfig

_EXACT = (
    f"          no noise. No level or group of under {SMALLEST_GROUP} rows is shown.",
    "Costs:    none of the privacy budget, because no privacy guarantee applies. A dishonest",
    "          coordinator can subtract one sum from another to learn one person's row.",
)


def budget(report: BudgetReport) -> str:
    lines = [
        f'Dataset "{report.dataset}": epsilon {report.spent_epsilon:.2f} of '
        f"{report.lifetime_epsilon:g} is spent, at delta {report.delta:g}.",
        f"Of the lifetime budget, {report.spent_rho / report.lifetime_rho:.1%} is spent and "
        f"{report.reserved_rho / report.lifetime_rho:.1%} is reserved by open studies.",
        f"Further studies of epsilon {report.study_epsilon:g} that fit: {report.studies_left}.",
    ]
    if any(study.exact and study.releases for study in report.studies):
        lines.append("Exact studies have had sums without noise. No epsilon covers those.")
    return "\n".join([*lines, *map(_study, report.studies)])


def plan(study_id: str, plan: Admit, dataset: DatasetConfig | None) -> str:
    """`dataset` is None if it has left the config since the study asked."""
    study = plan.study
    settings = study.model_dump(
        mode="json", exclude_defaults=True, exclude={"peers", "layout", "label", "exact"}
    )
    lines = [
        f"Study {study_id} asks for {'exact' if study.exact else 'noisy'} sums of dataset "
        f"{plan.dataset!r}.",
        f"Purpose:  to predict {study.label!r}, in a {study.layout} study of {_list(study.peers)}",
        f"Reads:    {_list(plan.columns)}",
        f"Settings: {settings or 'the defaults'}",
        "Releases: the common values of these columns, and their counts, sums and products, with",
        *(_EXACT if study.exact else _noisy(plan.rho, dataset)),
        f"Digest:   {plan.digest()}",
        f"Run `suffice peer approve {study_id}` or `suffice peer reject {study_id}`.",
    ]
    return "\n  ".join(lines)


def _noisy(rho: float, dataset: DatasetConfig | None) -> tuple[str, str]:
    cost = (
        f"at most epsilon {epsilon(rho, dataset):.2f}, which is "
        f"{rho / dataset.lifetime_rho:.1%} of the lifetime budget."
        if dataset
        else "nothing, since the dataset is no longer on offer."
    )
    return "          noise that hides whether any one person is in the table.", f"Costs:    {cost}"


def _study(study: StudyReport) -> str:
    cost = "exact" if study.epsilon is None else f"epsilon {study.epsilon:.2f}"
    renewed = f", written off on {study.renewed_at:%F}" if study.renewed_at else ""
    return (
        f"\n  {study.asked_at:%F %R} UTC  {study.id}  {study.state}{renewed}\n"
        f"    {cost}; releases: {study.releases}; sums: {study.values:,}\n"
        f"    to predict {study.label!r} with {_list(study.peers)} from {_list(study.columns)}"
    )


def _list(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
