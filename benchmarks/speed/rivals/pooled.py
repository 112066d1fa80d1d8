"""pandas and scikit-learn on all peers' rows together, with the same kind of terms as Suffice."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.dealing import additive_model


def main(tables: Path, out: Path) -> None:
    warnings.simplefilter("ignore", UserWarning)  # on levels that are new in the test rows
    start = time.perf_counter()
    model = additive_model(pd.read_csv(tables / "peer0.csv"))
    trained = time.perf_counter()
    chances = model.predict_proba(pd.read_csv(tables / "peer0.csv"))
    outcome = pd.DataFrame(chances).assign(prediction=chances.argmax(axis=1))
    outcome.to_csv(out / "predicted.csv", index=False)
    np.savetxt(out / "seconds.csv", [trained - start, time.perf_counter() - trained])
    np.savetxt(out / "scores.csv", model.predict_proba(pd.read_csv(tables / "test.csv")))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
