"""A model in a few lines, for a terminal or a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass

from suffice_common.evaluation import Evaluation
from suffice_common.model import ModelFile
from suffice_common.report.effects import ranked

MOST_NAMES = 8  # in one line; the report has them all
WIDE = 0.2  # of an AUC's interval, beyond which its middle is mostly noise


@dataclass(frozen=True)
class Summary:
    facts: list[tuple[str, str]]

    def text(self) -> str:
        return "\n".join(f"{name:<9}{printable(fact)}" for name, fact in self.facts)

    def html(self) -> str:
        from suffice_common.report.page import render  # a terminal needs no Jinja

        return render("summary.html", facts=self.facts)


def summary(model: ModelFile) -> Summary:
    study = model.study
    spent = [
        f"{peer} exact, no guarantee" if each.exact else f"{peer} epsilon {each.epsilon:.2f}"
        for peer, each in model.privacy.items()
    ]
    return Summary(
        [
            ("Predicts", f"{study.label}: {_some(list(model.classes))}"),
            *class_facts(model),
            ("Peers", f"{_some(list(study.peers))} ({study.layout})"),
            ("Columns", _some([term.encoding.name for term in ranked(model)])),
            *_quality(model.evaluation),
            *target_facts(model),
            ("Privacy", _some(spent)),
            *(("Warning", warning.message) for warning in model.warnings),
        ]
    )


def class_facts(model: ModelFile) -> Iterator[tuple[str, str]]:
    """Which classes the model may lack. Nothing if they were listed."""
    if rows := model.smallest_class:
        yield (
            "Unseen",
            f"the model lacks any class with under about {rows:,} rows at each peer. To keep one, "
            'list all in "classes"',
        )


def target_facts(model: ModelFile) -> Iterator[tuple[str, str]]:
    """Whom the model is for, and how it was carried over to them. Nothing without a target."""
    if (shift := model.evaluation.shift) is None:
        return
    rates = _some([f'{rate:.1%} "{name}"' for name, rate in shift.class_rates.items()])
    done = {"none": "no correction", "class_rates": f"class rates set to {rates}"}.get(
        shift.correction,
        f"{shift.correction.replace('_', '-')} weights, under which {shift.source_rows:,.0f} rows "
        f"are worth {shift.effective_rows:,.0f}",
    )
    whose = "weighted to stand for it" if shift.weighted_figures else "the other peers', unweighted"
    held_out = f". Held-out rows are {whose}" if model.evaluation.joint else ""
    yield "Target", f"{model.study.target}: {done}{held_out}"
    moved = [f"{name} {share:.0%}" for name, share in shift.columns.items()]
    yield "Shifted", _some(moved) or "no column, beyond chance"


def _quality(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    if joint := evaluation.joint:
        auc = joint.auc
        interval, how = f"{auc.low:.3f} to {auc.high:.3f}", f"measured{_where(evaluation)}"
        if auc.high - auc.low > WIDE:
            yield "AUC", f"{interval}, {how} (a 95% interval, too wide to give one figure)"
        else:
            yield "AUC", f"{auc.value:.3f}, {how} (95% interval {interval})"
        return
    guess = evaluation.joint_auc
    yield "AUC", f"{guess.low:.2f} to {guess.high:.2f}, estimated" if guess else "not measured"
    aucs = {peer: each.auc for peer, each in evaluation.peers.items()}
    if alone := [f"{peer} {auc.low:.2f} to {auc.high:.2f}" for peer, auc in aucs.items()]:
        yield "Alone", f"{_some(alone)} (95% intervals)"


def _where(evaluation: Evaluation) -> str:
    if evaluation.shift is None:
        return ""
    return " as at the target" if evaluation.shift.weighted_figures else " away from the target"


def _some(names: list[str]) -> str:
    more = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def printable(text: str) -> str:
    """With control characters spelled out, so that a name cannot redraw a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
