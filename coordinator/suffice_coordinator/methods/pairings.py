"""Which layouts, methods, losses and kinds of supervision work together."""

from collections.abc import Sequence

from suffice_common.errors import InvalidStudy
from suffice_common.study import Study

LOSSES = {"auto": ("auto", "square", "logistic"), "rado": ("auto", "square", "exponential")}


def check_pairing(study: Study, unlabelled: Sequence[str]) -> None:
    if study.loss not in LOSSES[study.method]:
        raise InvalidStudy(
            f'method "{study.method}" has no {study.loss} loss. Set "loss" to one of: '
            f"{', '.join(LOSSES[study.method])}."
        )
    if study.key and (study.layout == "horizontal" or study.method == "rado"):
        raise InvalidStudy('only a vertical study with method "auto" uses a key. Remove "key".')
    if unlabelled and (study.layout == "horizontal" or study.method == "rado"):
        raise InvalidStudy(
            f'peer "{unlabelled[0]}" has no column "{study.label}", and this {study.layout} study '
            f'with method "{study.method}" needs it at every peer. Change "label" or "peers".'
        )
    if study.method == "rado" and not study.shared:
        raise InvalidStudy('method "rado" builds its blocks from shared columns. Add "shared".')
