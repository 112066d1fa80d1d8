"""Match a study against what its peers offer, and refuse all that can be known to fail."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from suffice_common.cells import fold
from suffice_common.encoding import Declaration, Encoding
from suffice_common.errors import (
    BudgetSpent,
    InvalidStudy,
    PeersDisagree,
    Refused,
    UnknownColumn,
    UnknownPeer,
    suggest,
)
from suffice_common.model import Finding
from suffice_common.privacy import Cost, epsilon_of, rho_of
from suffice_common.protocol import Admit, DatasetOffer, Offer
from suffice_common.study import Study
from suffice_coordinator.methods.pairings import check_pairing
from suffice_coordinator.methods.weak.groups import check_values, named_values


@dataclass(frozen=True)
class Part:
    """One peer's part in a study."""

    name: str
    dataset: DatasetOffer
    labelled: bool
    """Whether it holds what the supervision reads."""
    rho: float
    features: tuple[str, ...] = ()
    """Shared columns first, each spelled as at the first peer that holds it."""

    def offers(self, column: str) -> bool:
        return fold(column) in map(fold, self.dataset.columns)


@dataclass(frozen=True)
class Plan:
    study: Study
    parts: tuple[Part, ...]
    shared: tuple[str, ...]
    """The features that every peer holds. In a horizontal study, all of them."""
    declarations: Mapping[str, Declaration]
    """For every feature, the label, and what else the supervision reads."""
    findings: tuple[Finding, ...]

    @property
    def labelled(self) -> list[Part]:
        return [part for part in self.parts if part.labelled]

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.features))

    @property
    def learner(self) -> Literal["logistic", "discriminant", "margins", "bags"]:
        """Logistic steps need a label on each row. A descent on margins needs only class sums."""
        study = self.study
        bagged = study.supervision.kind == "proportions" and not study.supervision.needs_label
        if study.method == "rado" or (study.loss == "square" and not study.l1):
            return "discriminant"
        if study.loss == "auto" and bagged and not (study.l1 or study.penalty):
            return "bags"
        return (
            "margins"
            if bagged or study.l1 or study.loss not in ("auto", "logistic")
            else "logistic"
        )

    def left_out(self, columns: Iterable[Encoding]) -> list[str]:
        """Those that were released, and that a refit does without."""
        used = set(map(fold, self.features))
        return [column.name for column in columns if fold(column.name) not in used]

    @property
    def admissions(self) -> dict[str, Admit]:
        study = self.study
        read, label = study.supervision.columns, [study.label] * study.supervision.needs_label
        return {
            part.name: Admit(
                study=study,
                dataset=part.dataset.name,
                snapshot=part.dataset.snapshot,
                columns=(*part.features, *study.key, *read, *(label if part.labelled else [])),
                rho=part.rho,
            )
            for part in self.parts
        }


def plan_study(study: Study, offers: Mapping[str, Offer]) -> Plan:
    parts = [_part(study, name, offers) for name in study.peers]
    _check_columns(study, parts)
    check_pairing(study, [part.name for part in parts if not part.labelled])
    shared, parts, findings = _deal_features(study, parts)
    plan = Plan(study, tuple(parts), shared, {}, findings)
    read = [*plan.features, study.label, *study.supervision.columns]
    declared = {name: _declaration(study, parts, name) for name in read}
    for column in named_values(study):
        check_values(study, column, declared[column].levels or (), "by its declaration")
    return replace(plan, declarations=declared)


def _part(study: Study, name: str, offers: Mapping[str, Offer]) -> Part:
    if name not in offers:
        raise UnknownPeer(f'there is no peer "{name}".{suggest(name, offers)} Change "peers".')
    datasets = {dataset.name: dataset for dataset in offers[name].datasets}
    wanted = study.datasets.get(name, next(iter(datasets)) if len(datasets) == 1 else None)
    if wanted is None or wanted not in datasets:
        raise InvalidStudy(
            f'peer "{name}" offers the datasets: {_listed(datasets)}. Choose one in "datasets".'
        )
    dataset = datasets[wanted]
    labelled = fold(study.label) in map(fold, dataset.columns) or not study.supervision.needs_label
    return Part(name, dataset, labelled and name != study.target, _rho(study, name, dataset))


def _rho(study: Study, name: str, dataset: DatasetOffer) -> float:
    if study.exact:
        if not dataset.allows_exact:
            raise Refused(
                f'peer "{name}" does not allow exact studies. Remove "exact", or ask its owner '
                "to set allow_exact."
            )
        return 0.0
    rho = dataset.study_rho
    if study.epsilon is not None:
        rho = min(rho, rho_of(study.epsilon, dataset.delta))
    if rho == 0 or rho > dataset.remaining_rho * (1 + 1e-9):
        left = epsilon_of(Cost(rho=dataset.remaining_rho), dataset.delta)
        raise BudgetSpent(
            f'peer "{name}" has too little budget left: enough for one study at an epsilon under '
            f'{left:.2f}. Lower "epsilon", refit a finished study, or ask its owner to renew.'
        )
    return rho


def _check_columns(study: Study, parts: list[Part]) -> None:
    everywhere = {
        "shared": study.shared,
        "key": study.key,
        "supervision": study.supervision.columns,
    }
    for field, columns in everywhere.items():
        for part in parts:
            for column in columns:
                if not part.offers(column):
                    raise unknown_column(f'peer "{part.name}"', column, [part], field)
    anywhere = {
        "label": [study.label] * study.supervision.needs_label,
        "features": study.features or (),
        "columns": study.columns,
    }
    for field, names in anywhere.items():
        for column in names:
            holders = [part for part in parts if part.offers(column)]
            if not holders:
                raise unknown_column("the federation", column, parts, field)
            if field == "features" and study.layout == "horizontal" and len(holders) < len(parts):
                lacking = next(part for part in parts if part not in holders)
                raise unknown_column(f'peer "{lacking.name}"', column, [lacking], field)


def unknown_column(where: str, column: str, parts: list[Part], field: str) -> UnknownColumn:
    offered = list(dict.fromkeys(name for part in parts for name in part.dataset.columns))
    return UnknownColumn(
        f'{where} has no column "{column}" (it offers: {_listed(offered)}).'
        f'{suggest(column, offered)} Change "{field}" in the study.'
    )


def _deal_features(
    study: Study, parts: list[Part]
) -> tuple[tuple[str, ...], list[Part], tuple[Finding, ...]]:
    """Give each feature to every peer or to one. Sorted, so that column order cannot matter."""
    holders: dict[str, list[str]] = {}
    spelling: dict[str, str] = {}
    for part in parts:
        for name in part.dataset.columns:
            holders.setdefault(fold(name), []).append(part.name)
            spelling.setdefault(fold(name), name)
    usable = set(holders) - set(map(fold, (study.label, *study.key, *study.supervision.columns)))
    if study.features is not None:
        usable &= set(map(fold, (*study.features, *study.shared)))
    if study.layout == "horizontal":
        common = {key for key in usable if len(holders[key]) == len(parts)}
        code, odd = "column_not_everywhere", sorted(usable - common)
        note = "Left out, because not every peer has them: {}."
        if usable and not common:
            offers = "; ".join(f'"{p.name}" offers {_listed(p.dataset.columns)}' for p in parts[:3])
            raise InvalidStudy(
                "a horizontal study has no column to learn from, as none is at every peer "
                f'({offers}). Have the owners name them alike, or change "layout" or "peers".'
            )
        usable = common
    else:
        common = usable & set(map(fold, study.shared))
        code, odd = "column_held_twice", sorted(k for k in usable - common if len(holders[k]) > 1)
        note = 'Taken from the first peer that holds them, because "shared" does not list them: {}.'
    shared = tuple(spelling[key] for key in sorted(common))
    dealt = []
    for part in parts:
        own = [spelling[key] for key in sorted(usable - common) if holders[key][0] == part.name]
        if not shared and not own:
            raise InvalidStudy(
                f'peer "{part.name}" has no column to learn from in a {study.layout} study (it '
                f'offers: {_listed(part.dataset.columns)}). Change "layout", "features" or "peers".'
            )
        dealt.append(replace(part, features=(*shared, *own)))
    message = note.format(_listed(spelling[key] for key in odd))
    return shared, dealt, (Finding(code=code, message=message),) if odd else ()


def _declaration(study: Study, parts: list[Part], column: str) -> Declaration:
    """The study's word on a column, or else its owners'."""
    for name, declaration in study.columns.items():
        if fold(name) == fold(column):
            return declaration
    stated = {
        part.name: declaration
        for part in parts
        if column in part.features or column in (study.label, *study.supervision.columns)
        for name, declaration in part.dataset.columns.items()
        if fold(name) == fold(column)
    }
    kinds = {each.kind: peer for peer, each in stated.items() if each.kind}
    if len(kinds) > 1:
        views = " and ".join(f'a {kind} at peer "{peer}"' for kind, peer in kinds.items())
        raise PeersDisagree(f'"{column}" is {views}. One owner must change its kind.')
    levels = [level for each in stated.values() for level in each.levels or ()]
    return Declaration(
        kind=next(iter(kinds), None),
        levels=tuple(levels) or None,
        knots=next((each.knots for each in stated.values() if each.knots), None),
    )


def _listed(names: Iterable[str], most: int = 30) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return (", ".join(names[:most]) or "none") + more
