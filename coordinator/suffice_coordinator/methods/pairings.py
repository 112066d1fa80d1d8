"""Which layouts, methods, losses and kinds of supervision work together."""

from collections.abc import Sequence
from dataclasses import dataclass

from suffice_common.errors import InvalidStudy
from suffice_common.losses import LOSSES
from suffice_common.study import Study
from suffice_common.supervision import Proportions
from suffice_coordinator.learning.proportions import MOST_UNKNOWNS

METHOD_LOSSES = {"auto": ("auto", *LOSSES), "rado": ("auto", "square", "exponential")}


@dataclass(frozen=True)
class Pairing:
    """What a kind of supervision allows. Each works for one peer, and for both layouts."""

    classes: str
    rado_and_key: bool = False
    """Both need each row's true class."""
    every_loss: bool = True
    """Where rows have weights, only the logistic steps apply them beyond the class sums."""
    unlabelled: tuple[str, ...] = ()
    """The layouts in which some peers may lack the label."""
    target: bool = False
    """Whether a horizontal study may name one. Weighted sums need each row's true class."""


PAIRINGS = {
    "clean": Pairing("any", rado_and_key=True, unlabelled=("vertical",), target=True),
    "noisy": Pairing("any"),
    "positive_unlabeled": Pairing("2"),
    "positive_negative_unlabeled": Pairing("2"),
    "unlabeled_unlabeled": Pairing("2"),
    "similar_dissimilar": Pairing("2"),
    "positive_confidence": Pairing("2", every_loss=False),
    "single_class_confidence": Pairing("any", every_loss=False),
    "complementary": Pairing("any"),
    "partial": Pairing("any"),
    "proportions": Pairing("any", unlabelled=("vertical", "horizontal")),
}


def pairings_table() -> str:
    """In Markdown, as the docs have it."""
    lines = [
        "| Kind | Classes | Losses | `rado`, `key` | Peers without the label | `target` |",
        "|---" * 6 + "|",
    ]
    for kind, pairing in PAIRINGS.items():
        losses = "all, and `l1`" if pairing.every_loss else "logistic"
        cells = [f"`{kind}`", pairing.classes, losses, "yes" if pairing.rado_and_key else "no"]
        cells += [", ".join(pairing.unlabelled) or "no", "yes" if pairing.target else "no"]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def check_pairing(study: Study, unlabelled: Sequence[str]) -> None:
    kind, pairing = study.supervision, PAIRINGS[study.supervision.kind]
    named = f'supervision "{kind.kind}"'
    if study.target:
        _check_target(study, pairing)
        unlabelled = [peer for peer in unlabelled if peer != study.target]
    _check_method(study)
    if (study.key or study.method == "rado") and not pairing.rado_and_key:
        field = "key" if study.key else "method"
        raise InvalidStudy(f'{named} works neither with a key nor with rados. Remove "{field}".')
    if not pairing.every_loss and (study.l1 or study.loss not in ("auto", "logistic")):
        raise InvalidStudy(f'{named} has only the logistic loss. Remove "loss" and "l1".')
    if unlabelled and (study.layout not in pairing.unlabelled or study.method == "rado"):
        may_be_target = study.layout == "horizontal" and pairing.target and not study.target
        hint = ' If the model is for its people, name it as the "target".' * may_be_target
        raise InvalidStudy(
            f'peer "{unlabelled[0]}" has no column "{study.label}", and this {study.layout} study '
            f'with method "{study.method}" and {named} needs it at every peer. Change "label" or '
            f'"peers".{hint}'
        )
    if isinstance(kind, Proportions):
        _check_proportions(kind, unlabelled)


def _check_method(study: Study) -> None:
    if study.loss not in METHOD_LOSSES[study.method]:
        raise InvalidStudy(
            f'method "{study.method}" has no {study.loss} loss. Set "loss" to one of: '
            f"{', '.join(METHOD_LOSSES[study.method])}."
        )
    if study.key and (study.layout == "horizontal" or study.method == "rado"):
        raise InvalidStudy('only a vertical study with method "auto" uses a key. Remove "key".')
    if study.method == "rado" and not study.shared:
        raise InvalidStudy('method "rado" builds its blocks from shared columns. Add "shared".')
    if study.method == "rado" and study.l1:
        raise InvalidStudy('method "rado" has no L1 penalty. Remove "l1".')


def _check_target(study: Study, pairing: Pairing) -> None:
    if study.layout != "horizontal":
        raise InvalidStudy('only a horizontal study has a target. Change "layout" or "target".')
    if not pairing.target:
        raise InvalidStudy(
            f'supervision "{study.supervision.kind}" does not work with a target. Remove "target".'
        )
    if study.method == "rado" or study.l1 or study.loss not in ("auto", "logistic"):
        raise InvalidStudy(
            'a study with a target takes logistic steps. Remove "method", "loss" and "l1".'
        )


def _check_proportions(kind: Proportions, unlabelled: Sequence[str]) -> None:
    if kind.proportions is None and not unlabelled:
        raise InvalidStudy(
            'every peer has the label, so none needs its proportions. Remove "supervision", or '
            'give the "proportions" to learn from.'
        )
    if kind.proportions is None and kind.estimator not in ("auto", "mm"):
        raise InvalidStudy('proportions that a peer releases use the mean map. Remove "estimator".')
    if kind.estimator == "lmm" and len(kind.proportions or ()) * len(kind.classes) > MOST_UNKNOWNS:
        raise InvalidStudy(
            f'estimator "lmm" takes at most {MOST_UNKNOWNS:,} bags x classes. Choose another.'
        )
