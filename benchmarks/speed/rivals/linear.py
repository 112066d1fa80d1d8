"""What the federated rivals learn on: linear terms, with levels and scales given for free."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd


def design(rows: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """Standardised numbers and one-hot levels. The test rows stand in for an agreed schema."""
    parts = []
    for name in rows.columns.drop("label"):
        if pd.api.types.is_numeric_dtype(test[name]):
            parts.append((rows[name] - test[name].mean()) / test[name].std())
        else:
            levels = sorted(test[name].dropna().unique())
            parts += [(rows[name] == level).rename(f"{name}_{level}") for level in levels]
    return pd.concat(parts, axis=1).astype(float)


@cache
def table(name: str) -> tuple[np.ndarray, np.ndarray]:
    rows, test = (pd.read_csv(Path(os.environ["TABLES"], f"{n}.csv")) for n in (name, "test"))
    return design(rows, test).to_numpy(), rows["label"].to_numpy()


def first_weights() -> np.ndarray:
    return np.zeros(table("test")[0].shape[1] + 1)


def improve(name: str, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """One client's round, and its number of rows. The last weight is the intercept."""
    from sklearn.linear_model import LogisticRegression  # a server need not wait for it

    model = LogisticRegression(solver="newton-cholesky", warm_start=True)
    model.coef_, model.intercept_ = weights[None, :-1], weights[-1:]
    model.fit(*table(name))
    return np.append(model.coef_, model.intercept_), len(table(name)[1])


def write_scores(weights: np.ndarray) -> None:
    draft = Path(os.environ["SCORES"]).with_suffix(".draft")
    np.savetxt(draft, table("test")[0] @ weights[:-1])
    draft.replace(os.environ["SCORES"])
