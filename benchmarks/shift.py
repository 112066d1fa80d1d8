"""What a target peer gains on public tables that were split so that its people differ.

A row goes to the target by a chance that rises with one column, with the first principal
component of the columns' ranks (a biased sample), with three columns at once, with its class, or
with nothing.
Half of the target's rows are kept for testing, and the sources' rows are dealt to two peers.
The peers run in memory, with the real engine and seeded noise of the real scale.
"""

import argparse
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from benchmarks.dealing import read_table
from suffice_common.arrays import Matrix, Vector
from suffice_common.errors import TooLittleSignal
from suffice_common.model import ModelFile
from tests.memory import Memory, rows_of

# The columns to split by. Where none are named, they are the two that best rank the label.
TABLES: dict[str, tuple[str, ...]] = {
    "adult": ("age",),
    "bank_full": ("age", "duration"),
    "magic_gamma": ("fLength", "fAlpha"),
    "letter": (),
    "credit_default": (),
    "pendigits": (),
    "phishing": (),
    "diabetes_130": (),
    "spambase": (),
}
OTHER_SPLITS = ("component", "three columns", "label", "chance")
CLEAR_LOSS = 1.0  # AUC, out of 100
EXACT_RUNS = 3  # only the split varies


def two_classes(folder: Path, name: str) -> pd.DataFrame:
    """Letters and digits are cut in halves. Of a patient's visits, the first is kept."""
    halved = name in ("letter", "pendigits")
    table = read_table(folder, name, two_classes=not halved)
    if halved:
        table["label"] = (table["label"] > table["label"].max() / 2).astype(int)
    if "patient_nbr" in table:
        table = table.drop_duplicates("patient_nbr").drop(columns="patient_nbr")
    return table


def ranks(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="label").select_dtypes("number").rank(pct=True)


def leading_columns(table: pd.DataFrame, count: int = 2) -> list[str]:
    return list(ranks(table).corrwith(table["label"]).abs().nlargest(count).index)


def first_component(table: pd.DataFrame) -> pd.Series:
    numbers = ranks(table)
    axis = np.linalg.eigh(numbers.cov())[1][:, -1]
    return numbers @ (axis * np.sign(axis.sum()))


def position(table: pd.DataFrame, by: str) -> pd.Series:
    if by == "three columns":
        return ranks(table)[leading_columns(table, 3)].sum(axis=1)
    return first_component(table) if by == "component" else table[by]


def split(table: pd.DataFrame, by: str, rng: np.random.Generator) -> list[pd.DataFrame]:
    """The sources' rows, the target's, and the target's rows for testing."""
    table = table.sample(frac=1, random_state=rng)
    if by in ("chance", "label"):
        chance = 0.3 + 0.4 * table["label"] if by == "label" else 0.4
    else:
        chance = expit(8 * (position(table, by).rank(pct=True) - 0.65))
    chosen = rng.random(len(table)) < chance
    return [table[~chosen], table[chosen][::2], table[chosen][1::2]]


def figures(chances: Vector, test: pd.DataFrame) -> list[float]:
    labels = test["label"]
    return [100 * roc_auc_score(labels, chances), 100 * np.mean((chances - labels) ** 2)]


def columns_of(table: pd.DataFrame) -> dict[str, object]:
    numbers = table.select_dtypes("number")
    return {
        name: table[name].to_numpy(float)
        if name in numbers
        else table[name].fillna("").to_numpy(str)
        for name in table
    }


def compare(
    parts: Sequence[pd.DataFrame], by: str, kind: str, **fields: object
) -> tuple[list[list[float]], str]:
    """Unweighted, corrected, and either trained on the target or told its true class rates."""
    source, target, test = parts
    rows = rows_of(columns_of(test))

    def learn(tables: Mapping[str, pd.DataFrame], **more: object) -> tuple[ModelFile, Vector]:
        peers = {name: columns_of(table) for name, table in tables.items()}
        model = Memory(peers, "horizontal", label="label", **fields, **more).train()
        return model, model.probabilities(rows)[:, 1]

    sources = {"one": source[::2], "two": source[1::2]}
    _, unweighted = learn(sources)
    peers = sources | {"target": target.drop(columns="label")}
    model, corrected = learn(peers, target="target", shift={"kind": kind})
    found = [figures(each, test) for each in (unweighted, corrected)]
    if by == "label":
        odds = logit(target["label"].mean()) - logit(source["label"].mean())
        reference = figures(expit(logit(unweighted) + odds), test)
    elif by == "chance":
        reference = found[0]
    else:
        try:
            reference = figures(learn({"target": target})[1], test)
        except TooLittleSignal:  # the target's own labels give no model
            reference = [np.nan, np.nan]
    return [*found, reference], model.evaluation.shift.correction


def verdict(by: str, runs: Matrix) -> str:
    """From (runs, 3, 2) figures: what the split is judged by, with its standard error."""
    unweighted, corrected, reference = runs[..., 0].T
    gain, loss, root = corrected - unweighted, reference - unweighted, max(len(runs) - 1, 1) ** 0.5
    if by == "label":
        return f"Brier {runs[:, 1, 1].mean() / runs[:, 2, 1].mean() - 1:+.1%}"
    if np.isnan(loss).any() or loss.mean() < CLEAR_LOSS:
        return f"{gain.mean():+.2f} ± {gain.std() / root:.2f}"
    share = gain.mean() / loss.mean()
    return f"**{share:.0%}** ± {100 * (gain - share * loss).std() / root / loss.mean():.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of NAME.csv.gz")
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=list(TABLES))
    parser.add_argument("--splits", nargs="+", help="to run instead of each table's own")
    parser.add_argument("--exact", action="store_true", help="leave out the runs under noise")
    parser.add_argument("--shift", default="auto", help="the kind of correction")
    parser.add_argument("--runs", type=int, default=20, help="to average over, under noise")
    options = parser.parse_args()
    print(
        "| Table | Split by | Mode | Corrected | Unweighted | With a target | Reference | Result |"
    )
    print("|---" * 8 + "|")
    for name in options.tables:
        table = two_classes(options.data, name)
        for by in options.splits or (*(TABLES[name] or leading_columns(table)), *OTHER_SPLITS):
            for exact in [True] if options.exact else [True, False]:
                runs = [
                    compare(
                        split(table, by, np.random.default_rng(seed)),
                        by,
                        options.shift,
                        exact=exact,
                        noise_seed=seed,
                    )
                    for seed in range(EXACT_RUNS if exact else options.runs)
                ]
                found = np.array([each for each, _ in runs])
                kinds = Counter(correction for _, correction in runs).most_common()
                cells = [name, by, "exact" if exact else "epsilon 3"]
                cells.append(", ".join(f"{kind} {count}" for kind, count in kinds))
                cells += [f"{auc:.2f} / {brier:.2f}" for auc, brier in found.mean(axis=0)]
                print(f"| {' | '.join([*cells, verdict(by, found)])} |", flush=True)


if __name__ == "__main__":
    main()
