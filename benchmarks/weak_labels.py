"""What does each kind of weak label cost, beside ignoring the weakness and beside clean labels?

    python -m benchmarks.weak_labels --data DIR [--rivals] [CASE ...]

Prints the tables in docs/weak-labels.md. The tables are public; the weakening is synthetic.
--rivals needs pulearn and cleanlab.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.dealing import additive_model, deal, read_table, train_and_predict
from suffice.sklearn import NoisyLabelClassifier, PositiveUnlabeledClassifier
from suffice_common.arrays import Matrix

TWO = {"positive": "1", "negative": "0"}
FLIPS = np.array([[0.9, 0.1], [0.4, 0.6]])
Rng = np.random.Generator


@dataclass(frozen=True)
class Weakened:
    rows: pd.DataFrame
    supervision: dict[str, object]
    naive: pd.DataFrame
    """The same rows, with the weak label read as the class."""


def flipped(y: np.ndarray, rng: Rng) -> np.ndarray:
    return (rng.random(len(y)) < FLIPS[y, 1]).astype(int)


def marks(y: np.ndarray, rng: Rng) -> np.ndarray:
    return y * (rng.random(len(y)) < 0.3)


def noisy(table: pd.DataFrame, rng: Rng, **more: object) -> Weakened:
    rows = table.assign(label=flipped(table["label"].to_numpy(), rng))
    rates = {str(k): {"0": row[0], "1": row[1]} for k, row in enumerate(FLIPS.tolist())}
    return Weakened(rows, {"kind": "noisy", "transition": rates} | more, rows)


def positives(table: pd.DataFrame, rng: Rng, **more: object) -> Weakened:
    rows = table.assign(label=marks(table["label"].to_numpy(), rng))
    kind = {"kind": "positive_unlabeled", "prior": table["label"].mean(), **TWO}
    return Weakened(rows, kind | more, rows)


def both_marked(table: pd.DataFrame, rng: Rng) -> Weakened:
    """30% of positives are marked, and 3% of negatives."""
    y = table["label"]
    seen = rng.random(len(y)) < np.where(y, 0.3, 0.03)
    kind = {"kind": "positive_negative_unlabeled", "prior": y.mean(), **TWO}
    return Weakened(table.assign(label=y.astype(str).where(seen, "")), kind, table[seen])


def two_sets(table: pd.DataFrame, rng: Rng) -> Weakened:
    """70% of positives and 30% of negatives are in set 1."""
    y = table["label"]
    rows = table.assign(label=(rng.random(len(y)) < np.where(y, 0.7, 0.3)).astype(int))
    sets = y.groupby(rows["label"].astype(str)).mean().to_dict()
    return Weakened(rows, {"kind": "unlabeled_unlabeled", "sets": sets, **TWO}, rows)


def pairs(table: pd.DataFrame, rng: Rng) -> Weakened:
    """Read naively, the member of a dissimilar pair is of the rarer class."""
    y = table["label"].to_numpy()
    rows = table.assign(label=(y != rng.permutation(y)).astype(int))
    kind = {"kind": "similar_dissimilar", "prior": y.mean(), "similar": "0", "dissimilar": "1"}
    return Weakened(rows, kind | TWO, rows)


def confidences(table: pd.DataFrame, rng: Rng, observed: int = 1) -> Weakened:
    """The confidences are those of a model of the clean table."""
    chances = additive_model(table).predict_proba(table)
    rows = table.assign(label=chances.argmax(axis=1))[table["label"] == observed]
    chances = chances[table["label"] == observed]
    if chances.shape[1] == 2:
        kind = {"kind": "positive_confidence", "confidence": "r", **TWO}
        return Weakened(rows.drop(columns="label").assign(r=chances[:, 1]), kind, rows)
    columns = {f"r{k}": each for k, each in enumerate(chances.T)}
    names = {str(k): name for k, name in enumerate(columns)}
    kind = {"kind": "single_class_confidence", "observed": observed, "confidences": names}
    return Weakened(rows.drop(columns="label").assign(**columns), kind, rows)


def complementary(table: pd.DataFrame, rng: Rng) -> Weakened:
    """Read naively, the class is any of the others, at random."""
    y, classes = table["label"].to_numpy(), table["label"].nunique()
    ruled_out = (y + rng.integers(1, classes, len(y))) % classes
    guess = (ruled_out + rng.integers(1, classes, len(y))) % classes
    return Weakened(
        table.assign(label=ruled_out), {"kind": "complementary"}, table.assign(label=guess)
    )


def partial(table: pd.DataFrame, rng: Rng) -> Weakened:
    """Each wrong class is a candidate half the time. Read naively, the class is any candidate."""
    y, classes = table["label"].to_numpy(), table["label"].nunique()
    listed = np.eye(classes, dtype=bool)[y] | (rng.random((len(y), classes)) < 0.5)
    lists = ["|".join(map(str, np.flatnonzero(row))) for row in listed]
    guess = (listed * rng.random(listed.shape)).argmax(axis=1)
    return Weakened(table.assign(label=lists), {"kind": "partial"}, table.assign(label=guess))


def bags(table: pd.DataFrame, rng: Rng) -> Weakened:
    """By occupation. Read naively, each row's label is drawn from its bag's shares."""
    bag, y = table["occupation"].fillna("unknown"), table["label"]
    rows = table.drop(columns="occupation")
    naive = rows.assign(label=(rng.random(len(y)) < y.groupby(bag).transform("mean")).astype(int))
    return Weakened(rows.drop(columns="label").assign(bag=bag), proportions(y, bag), naive)


def proportions(y: pd.Series, bag: pd.Series) -> dict[str, object]:
    given = [{"bag": [k], "shares": {"0": 1 - s, "1": s}} for k, s in y.groupby(bag).mean().items()]
    return {"kind": "proportions", "bags": ["bag"], "proportions": given}


def read(folder: Path, name: str) -> pd.DataFrame:
    """Of "hours", the label is whether someone works under, just or over 40 hours a week."""
    table = read_table(folder, "adult")
    if name == "hours":
        hours = table.pop("hours_per_week")
        table = table.rename(columns={"label": "income"}).assign(label=np.sign(hours - 40) + 1)
    return table


CASES: dict[str, tuple[str, Callable[[pd.DataFrame, Rng], Weakened]]] = {
    "noisy": ("income", noisy),
    "noisy-backward": ("income", lambda t, rng: noisy(t, rng, correction="backward")),
    "noisy-estimate": ("income", lambda t, rng: noisy(t, rng, transition="estimate")),
    "positive": ("income", positives),
    "positive-unbiased": ("income", lambda t, rng: positives(t, rng, correction="unbiased")),
    "positive-non-negative": ("income", lambda t, r: positives(t, r, correction="non_negative")),
    "positive-estimate": ("income", lambda t, rng: positives(t, rng, prior="estimate")),
    "positive-negative": ("income", both_marked),
    "unlabeled-unlabeled": ("income", two_sets),
    "similar-dissimilar": ("income", pairs),
    "positive-confidence": ("income", confidences),
    "proportions": ("income", bags),
    "single-class-confidence": ("hours", confidences),
    "complementary": ("hours", complementary),
    "partial": ("hours", partial),
}


def figures(y: np.ndarray, chances: Matrix) -> str:
    """AUC, accuracy and Brier skill, each out of 100."""
    truth = np.eye(chances.shape[1])[y]
    skill = 1 - np.mean((chances - truth) ** 2) / truth.var(axis=0).mean()
    found = roc_auc_score(truth, chances), np.mean(chances.argmax(axis=1) == y), skill
    return " / ".join(f"{100 * figure:.1f}" for figure in found)


def federated(rows: pd.DataFrame, test: pd.DataFrame, supervision: dict[str, object]) -> str:
    classes = [str(k) for k in range(test["label"].nunique())]
    fields = {"layout": "horizontal", "supervision": supervision, "classes": classes}
    return figures(
        test["label"].to_numpy(), train_and_predict([rows[::2], rows[1::2]], test, fields)[1]
    )


def kinds(folder: Path, names: list[str]) -> None:
    print("| Case | Label | Weakness ignored | Suffice | Clean labels |\n|---|---|---|---|---|")
    clean: dict[str, str] = {}
    for name in names:
        label, weaken = CASES[name]
        rng = np.random.default_rng(0)
        hand = deal(read(folder, label), 1, 0, 8, rng)
        weak = weaken(hand.train, rng)
        clean[label] = clean.get(label) or federated(hand.train, hand.test, {"kind": "clean"})
        ignored = federated(weak.naive, hand.test, {"kind": "clean"})
        ours = federated(weak.rows, hand.test, weak.supervision)
        print(f"| {name} | {label} | {ignored} | {ours} | {clean[label]} |", flush=True)


def rivals(folder: Path) -> None:
    from cleanlab.classification import CleanLearning
    from pulearn import ElkanotoPuClassifier, NNPUClassifier

    results: dict[str, list[str]] = {}
    tables = ("adult", "bank_full", "magic_gamma")
    for name in tables:
        rng = np.random.default_rng(0)
        hand = deal(read_table(folder, name), 1, 0, 8, rng)
        y, encode = hand.train["label"].to_numpy(), additive_model(hand.train)[0].transform
        wrong, marked, prior = flipped(y, np.random.default_rng(1)), marks(y, rng), y.mean()
        plain = LogisticRegression(solver="newton-cholesky")
        # NNPUClassifier takes the unlabelled rows to be a sample of the population.
        apart = np.r_[np.flatnonzero(marked), np.arange(len(y))]
        rows, test = encode(hand.train), encode(hand.test)
        for title, model, features, labels in (
            ("noisy: Suffice, rates given", NoisyLabelClassifier(transition=FLIPS), rows, wrong),
            ("noisy: cleanlab, rates given", CleanLearning(plain, seed=0), rows, wrong),
            ("noisy: Suffice, estimated", NoisyLabelClassifier(), rows, wrong),
            ("noisy: cleanlab, estimated", CleanLearning(plain, seed=0), rows, wrong),
            (
                "positive: Suffice, prior given",
                PositiveUnlabeledClassifier(prior=prior),
                rows,
                marked,
            ),
            (
                "positive: pulearn nnPU, prior given",
                NNPUClassifier(prior, learning_rate=1),
                rows[apart],
                1 * (np.arange(len(apart)) < marked.sum()),
            ),
            ("positive: Suffice, estimated", PositiveUnlabeledClassifier(), rows, marked),
            (
                "positive: pulearn Elkan-Noto, estimated",
                ElkanotoPuClassifier(plain, random_state=0),
                rows,
                marked,
            ),
        ):
            given = {"noise_matrix": FLIPS.T} if title == "noisy: cleanlab, rates given" else {}
            model.fit(features, labels, **given)
            chance = model.predict_proba(test)[:, 1].clip(0, 1)
            found = figures(hand.test["label"].to_numpy(), np.column_stack([1 - chance, chance]))
            results.setdefault(title, []).append(found)
    print(f"| Learner | {' | '.join(tables)} |\n{'|---' * (1 + len(tables))}|")
    for title, found in results.items():
        print(f"| {title} | {' | '.join(found)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rivals", action="store_true")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.rivals:
        rivals(args.data)
    else:
        kinds(args.data, args.cases or list(CASES))


if __name__ == "__main__":
    main()
