"""The adult columns of Table 4.4 in Patrini's thesis, with no label to tune on.

    python -m benchmarks.label_proportions --data DIR

One column makes the bags and is then no feature. Prints the AUCs in docs/weak-labels.md.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.dealing import deal, read_table, train_and_predict
from benchmarks.weak_labels import proportions

BAGS = ("race", "education", "native_country")
ESTIMATORS = ("mm", "lmm", "amm_max", "auto")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    hand = deal(read_table(parser.parse_args().data, "adult"), 1, 0, 8, np.random.default_rng(0))
    print(f"| Estimator | {' | '.join(BAGS)} |\n{'|---' * (1 + len(BAGS))}|")
    for estimator, exact in [*((name, True) for name in ESTIMATORS), ("auto", False)]:
        found = []
        for column in BAGS:
            bag = hand.train[column].fillna("unknown")
            rows = hand.train.drop(columns=[column, "label"]).assign(bag=bag)
            supervision = proportions(hand.train["label"], bag) | {"estimator": estimator}
            fields = {"layout": "horizontal", "supervision": supervision, "exact": exact}
            _, chances = train_and_predict([rows], hand.test, fields)
            found.append(f"{100 * roc_auc_score(hand.test['label'], chances[:, 1]):.1f}")
        print(
            f"| `{estimator}`, {'exact' if exact else 'epsilon 3'} | {' | '.join(found)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
