"""The observed groups that each kind of supervision sorts rows into."""

from collections.abc import Iterable, Mapping, Sequence

from suffice_common.cells import MISSING, level_key
from suffice_common.encoding import Encoding
from suffice_common.errors import InvalidStudy, suggest
from suffice_common.queries import Bags, Grouping
from suffice_common.study import Study
from suffice_common.supervision import (
    Partial,
    PositiveConfidence,
    PositiveNegativeUnlabeled,
    PositiveUnlabeled,
    Proportions,
    SimilarDissimilar,
    SingleClassConfidence,
    UnlabeledUnlabeled,
)


def grouping(study: Study, classes: Sequence[str]) -> Grouping | None:
    """What queries take as the label. None where a row can count toward several classes."""
    levels = tuple(classes)
    match kind := study.supervision:
        case Partial() | PositiveConfidence() | SingleClassConfidence():
            return None
        case Proportions(proportions=given) if given:
            return Bags(columns=kind.bags, values=tuple(bag.bag for bag in given))
        case PositiveUnlabeled() | PositiveNegativeUnlabeled():
            levels = (*kind.classes, MISSING)
        case UnlabeledUnlabeled():
            levels = tuple(sorted(kind.sets))
        case SimilarDissimilar():
            levels = kind.similar, kind.dissimilar
    return Encoding(name=study.label, levels=levels)


def named_values(study: Study) -> dict[str, tuple[str, ...]]:
    """For each column whose values the supervision lists: those values."""
    named = study.supervision.classes
    groups = grouping(study, named) if named else None
    if isinstance(groups, Bags):
        return dict(zip(groups.columns, zip(*groups.values, strict=True), strict=True))
    return {groups.name: groups.levels} if groups else {}


def check_values(study: Study, column: str, values: Iterable[str], where: str) -> None:
    """Refuse a value that the supervision says nothing of: its rows would silently be lost."""
    named = named_values(study)[column]
    known = {MISSING, *map(level_key, named)}
    for value in values:
        if level_key(value) not in known:
            fault = "which the supervision does not name"
            if isinstance(study.supervision, Proportions):
                fault = "a bag that has no share"
            raise InvalidStudy(
                f'"{column}" has the value "{value}" {where}, {fault}.{suggest(value, named)} '
                'Change "supervision".'
            )


def class_tally(study: Study, levels: Mapping[str, int]) -> dict[str, int]:
    """Rows by class, from rows by value of the label. A list's rows are shared among its names."""
    if not isinstance(study.supervision, Partial):
        return dict(levels)
    tally: dict[str, float] = {}
    for level, count in levels.items():
        names = [name.strip() for name in level.split(study.supervision.separator)]
        for name in names:
            tally[name] = tally.get(name, 0) + count / len(names)
    return {name: round(count) for name, count in tally.items()}
