"""How much of the gap between working alone and pooling the tables does Suffice close?

    python -m benchmarks.accuracy --data DIR [CASE ...]

Prints the table in docs/accuracy.md.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.dealing import Hand, additive_model, deal, read_table, train_and_predict
from suffice_common.arrays import Matrix

TWO_CLASSES = ("adult", "bank_full", "credit_default", "phishing", "magic_gamma")
MANY_CLASSES = ("letter", "pendigits")
PEERS = (2, 4)

Key = Callable[[Hand, np.random.Generator], np.ndarray]


def fine_key(hand: Hand, rng: np.random.Generator) -> np.ndarray:
    """Synthetic: as telling as a birth date with a postcode."""
    return rng.integers(60_000_000, size=len(hand.train))


def coarse_key(hand: Hand, rng: np.random.Generator) -> np.ndarray:
    """Synthetic: the day of a birthday."""
    return rng.integers(366, size=len(hand.train))


def tied_key(hand: Hand, rng: np.random.Generator) -> np.ndarray:
    """Synthetic: 200 districts, in which people of like risk live together."""
    risk = additive_model(hand.train).predict_proba(hand.train)[:, 1]
    place = pd.Series(risk).rank(pct=True) + rng.normal(0, 0.3, len(risk))
    return pd.qcut(place, 200, labels=False).to_numpy()


@dataclass(frozen=True)
class Case:
    layout: str = "vertical"
    exact: bool = False
    key: Key | None = None
    one_label: bool = False
    tables: tuple[str, ...] = TWO_CLASSES


CASES = {
    "vertical": Case(),
    "vertical-exact": Case(exact=True),
    "many-classes": Case(tables=MANY_CLASSES),
    "horizontal": Case("horizontal"),
    "key": Case(key=fine_key),
    "one-label": Case(key=fine_key, one_label=True),
    "one-label-coarse-key": Case(key=coarse_key, one_label=True),
    "one-label-tied-key": Case(key=tied_key, one_label=True),
}


def quality(test: pd.DataFrame, chances: Matrix) -> float:
    """AUC with two classes, else accuracy; in points."""
    if chances.shape[1] == 2:
        return 100 * roc_auc_score(test["label"], chances[:, 1])
    return 100 * np.mean(chances.argmax(axis=1) == test["label"])


@cache
def dealt(folder: Path, name: str, peers: int) -> tuple[Hand, float]:
    table = read_table(folder, name, two_classes=name in TWO_CLASSES)
    hand = deal(table, peers, shared=2, bands=8, rng=np.random.default_rng([7, peers]))
    return hand, quality(hand.test, additive_model(hand.train).predict_proba(hand.test))


def trial(case: Case, hand: Hand, pooled: float) -> dict[str, float]:
    rng, views = np.random.default_rng(0), hand.views()
    fields: dict[str, object] = {"layout": case.layout, "exact": case.exact}
    if case.layout == "horizontal":
        views = [hand.train[j :: len(views)] for j in range(len(views))]
    else:
        fields["shared"] = hand.shared
    usable = views[:1] if case.one_label else views
    alone = max(
        quality(hand.test, additive_model(view).predict_proba(hand.test)) for view in usable
    )
    if case.one_label:
        views = [views[0], *(view.drop(columns="label") for view in views[1:])]
    if case.key:
        key = pd.Series(case.key(hand, rng), hand.train.index)
        views, fields["key"] = [view.assign(key=key) for view in views], ["key"]
    model, chances = train_and_predict(views, hand.test, fields)
    figures = {"alone": alone, "suffice": quality(hand.test, chances), "pooled": pooled}
    joint = model.evaluation.joint
    claimed = joint.auc if joint else model.evaluation.joint_auc
    if claimed and chances.shape[1] == 2:
        figures["held"] = claimed.low <= figures["suffice"] / 100 <= claimed.high
        figures["width"] = 100 * (claimed.high - claimed.low)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds NAME.csv.gz tables")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # scikit-learn, on levels new in the test rows
    print("| Case | Alone | Suffice | Pooled | Gain | Worst run | Range held | Range width |")
    print("|---|---|---|---|---|---|---|---|")
    for name in arguments.cases or CASES:
        case = CASES[name]
        hands = [dealt(arguments.data, table, peers) for table in case.tables for peers in PEERS]
        runs = pd.DataFrame([trial(case, *hand) for hand in hands]).astype(float)
        alone, ours, pooled = runs[["alone", "suffice", "pooled"]].mean()
        gain = f"{(ours - alone) / (pooled - alone):.2f}" if case.layout == "vertical" else ""
        ranges = (
            f"{runs['held'].sum():.0f} of {len(runs)} | {runs['width'].mean():.1f}"
            if "held" in runs
            else " | "
        )
        worst = (runs["suffice"] - runs["alone"]).min()
        means = f"{alone:.1f} | {ours:.1f} | {pooled:.1f}"
        print(f"| `{name}` | {means} | {gain} | {worst:+.1f} | {ranges} |", flush=True)


if __name__ == "__main__":
    main()
