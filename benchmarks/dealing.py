"""Public tables, dealt out to peers, and what scikit-learn makes of them without privacy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from suffice import simulation
from suffice.prediction import Scoring
from suffice_common.arrays import Matrix
from suffice_common.model import ModelFile
from suffice_common.study import Study
from suffice_common.tables.settings import Reading


def read_table(folder: Path, name: str, *, two_classes: bool = True) -> pd.DataFrame:
    """NAME.csv.gz, with classes counted from 0. For two, the commonest stands against the rest."""
    path = folder / f"{name}.csv.gz"
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    label = table["label"]
    if two_classes and label.nunique() > 2:
        label = label == label.mode()[0]
    table["label"] = label.astype("category").cat.codes.astype(int)
    return table.loc[:, table.nunique() > 1]


def in_bands(column: pd.Series, bands: int) -> pd.Series:
    """A number's quantile band, or the commonest levels and "rest"."""
    if column.nunique() <= bands:
        return column
    if pd.api.types.is_numeric_dtype(column):
        return pd.qcut(column, bands, labels=False, duplicates="drop")
    return column.where(column.isin(column.value_counts().index[: bands - 1]), "rest")


@dataclass(frozen=True)
class Hand:
    """One random deal of a table's columns, with a fifth of its rows kept for testing."""

    train: pd.DataFrame
    test: pd.DataFrame
    shared: list[str]
    own: list[list[str]]

    def views(self, also: Sequence[str] = ()) -> list[pd.DataFrame]:
        return [self.train[[*self.shared, *own, *also, "label"]] for own in self.own]


def deal(
    table: pd.DataFrame, peers: int, shared: int, bands: int, rng: np.random.Generator
) -> Hand:
    names = rng.permutation([name for name in table if name != "label"]).tolist()
    common = [name for name in names if in_bands(table[name], bands).nunique() > 1][:shared]
    table = table.assign(**{name: in_bands(table[name], bands) for name in common})
    table = table.sample(frac=1, random_state=rng)
    rest, cut = [name for name in names if name not in common], len(table) // 5
    return Hand(table[cut:], table[:cut], common, [rest[j::peers] for j in range(peers)])


def additive_model(table: pd.DataFrame) -> Pipeline:
    """Logistic regression on the same kind of terms as Suffice's: linear splines and levels."""
    features = table.drop(columns="label")
    numbers = [name for name in features.select_dtypes("number") if features[name].nunique() > 10]
    parts = []
    for name in numbers:
        values = features[name].dropna()
        others = values[values != values.mode()[0]]
        knots = np.unique(
            [*values.quantile(np.linspace(0.01, 0.99, 8)), *others.quantile([0.1, 0.5, 0.9])]
        )
        spline = SplineTransformer(degree=1, knots=knots[:, None])
        parts.append((name, make_pipeline(SimpleImputer(strategy="median"), spline), [name]))
    levels = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=10)
    columns = ColumnTransformer(parts, remainder=levels, sparse_threshold=0)
    solver = "newton-cholesky" if table["label"].nunique() == 2 else "lbfgs"
    model = make_pipeline(columns, LogisticRegression(solver=solver, max_iter=300))
    return model.fit(features, table["label"])


def train_and_predict(
    views: Sequence[pd.DataFrame],
    test: pd.DataFrame,
    fields: Mapping[str, object],
    epsilon: float | None = None,
) -> tuple[ModelFile, Matrix]:
    """Through real peers and a real coordinator. Probabilities are in the order of the classes."""
    with TemporaryDirectory() as scratch:
        sources = {f"peer{j}": Path(scratch, f"peer{j}.csv") for j in range(len(views))}
        for view, path in zip(views, sources.values(), strict=True):
            view.to_csv(path, index=False)
        study = Study.model_validate({"peers": list(sources), "label": "label", **fields})
        model = simulation.run(study, sources, epsilon)
        test.to_csv(rows := Path(scratch, "test.csv"), index=False)
        return model, np.vstack(
            [chances for _, chances in Scoring(model, rows, Reading()).batches()]
        )
