"""What a target peer gains on public tables that were split so that its people differ.

A row goes to the target by a chance that rises with one column, with its class, or with nothing.
Half of the target's rows are kept for testing, and the sources' rows are dealt to two peers.
The peers run in memory, with the real engine and seeded noise of the real scale.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from benchmarks.dealing import read_table
from suffice_common.arrays import Vector
from suffice_common.model import ModelFile
from tests.memory import Memory, rows_of

CASES = {
    "adult": ("age", "label", None),
    "bank_full": ("age", "duration", "label", None),
    "magic_gamma": ("fLength", "fAlpha", "label", None),
}


def split(table: pd.DataFrame, by: str | None, rng: np.random.Generator) -> list[pd.DataFrame]:
    """The sources' rows, the target's, and the target's rows for testing."""
    table = table.sample(frac=1, random_state=rng)
    if by in (None, "label"):
        chance = 0.3 + 0.4 * table["label"] if by else 0.4
    else:
        chance = expit(8 * (table[by].rank(pct=True) - 0.65))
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
    parts: Sequence[pd.DataFrame], by: str | None, kind: str, **fields: object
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
    if by == "label":
        odds = logit(target["label"].mean()) - logit(source["label"].mean())
        reference = expit(logit(unweighted) + odds)
    else:
        reference = learn({"target": target})[1] if by else unweighted
    found = [figures(each, test) for each in (unweighted, corrected, reference)]
    return found, model.evaluation.shift.correction


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of NAME.csv.gz")
    parser.add_argument("--tables", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--exact", action="store_true", help="leave out the runs under noise")
    parser.add_argument("--shift", default="auto", help="the kind of correction")
    parser.add_argument("--runs", type=int, default=5, help="to average over, under noise")
    options = parser.parse_args()
    print("| Table | Split by | Mode | Correction | Unweighted | With a target | Reference |")
    print("|---" * 7 + "|")
    for name in options.tables:
        table = read_table(options.data, name)
        for by in CASES[name]:
            parts = split(table, by, np.random.default_rng(0))
            for exact in [True] if options.exact else [True, False]:
                repeats = range(1 if exact else options.runs)
                runs = [
                    compare(parts, by, options.shift, exact=exact, noise_seed=k) for k in repeats
                ]
                means = np.mean([found for found, _ in runs], axis=0)
                cells = [name, by or "chance", "exact" if exact else "epsilon 3"]
                cells.append(", ".join(sorted({correction for _, correction in runs})))
                cells += [f"{auc:.2f} / {brier:.2f}" for auc, brier in means]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
