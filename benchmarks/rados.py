"""The experiment of section 7.5 of Patrini's thesis: does DRL beat the best peer in hindsight?

    python -m benchmarks.rados --data DIR

Prints the table in docs/accuracy.md. As in the thesis, shared columns are cut into 4 bands, each
peer alone fits ridge regression with a penalty of 0.01, 1 or 100, and no noise is added.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.dealing import Hand, deal, read_table, train_and_predict
from suffice_common.errors import TooLittleSignal

# The best peer's error in the thesis's Table 7.6.
THESIS = {
    "wine": 0.07,
    "sonar": 0.29,
    "ionosphere": 0.20,
    "wine_quality_red": 0.26,
    "steel_plates": 0.16,
    "page_blocks": 0.21,
    "musk": 0.25,
    "phishing": 0.11,
    "credit_default": 0.32,
}
DEALS = ((2, 1, 0.0), (4, 2, 0.0), (3, 2, 0.2))  # peers, shared columns, rows that each peer misses


def views_of(hand: Hand, spread: float, rng: np.random.Generator) -> list[pd.DataFrame]:
    """With a spread, the general setting: each peer misses that share of the rows, at random."""
    return [view[rng.random(len(view)) >= spread] for view in hand.views()]


def peer_error(view: pd.DataFrame, hand: Hand) -> float:
    names = [name for name in view if name != "label"]
    ridge = RidgeClassifierCV(alphas=len(view) * np.array([0.01, 1, 100]))
    model = make_pipeline(StandardScaler(), ridge).fit(view[names], view["label"])
    return 1 - model.score(hand.test[names], hand.test["label"])


def trial(hand: Hand, views: list[pd.DataFrame]) -> dict[str, float]:
    errors = {"peer": min(peer_error(view, hand) for view in views)}
    for method in ("rado", "auto"):
        fields = {"layout": "vertical", "shared": hand.shared, "method": method}
        try:
            _, chances = train_and_predict(views, hand.test, fields | {"exact": True, "holdout": 0})
        except TooLittleSignal:  # no two blocks of 10 rows
            return {}
        errors[method] = np.mean(chances.argmax(axis=1) != hand.test["label"])
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds NAME.csv.gz tables")
    folder = parser.parse_args().data
    print("| Table | Thesis: best peer | Best peer | `rado` | `auto` | `rado` beats every peer |")
    print("|---|---|---|---|---|---|")
    for name, published in THESIS.items():
        rng, table = np.random.default_rng(0), read_table(folder, name)
        hands = [(deal(table, peers, shared, 4, rng), spread) for peers, shared, spread in DEALS]
        trials = [trial(hand, views_of(hand, spread, rng)) for hand, spread in hands]
        runs = pd.DataFrame(trials).dropna()
        means = " | ".join(f"{error:.3f}" for error in runs.mean())
        wins = f"{(runs['rado'] < runs['peer']).sum()} of {len(runs)}"
        print(f"| {name} | {published:.2f} | {means} | {wins} |", flush=True)


if __name__ == "__main__":
    main()
