"""Models with random weights, so that any cell in a wrong slot changes the probabilities."""

import numpy as np

from suffice_common.encoding import Encoding
from suffice_common.model import ModelFile, Term
from suffice_common.privacy import Spent
from suffice_common.study import Study

HOSTILE = ["it's", 'say "hi"', "<script>alert(1)</script>", "=1+1", "a\\", "x'); DROP TABLE t;--"]


def random_model(encodings, classes=("no", "yes"), scale=1.0):
    rng = np.random.default_rng(0)
    columns = [Encoding(**fields) for fields in encodings]
    weights = [rng.normal(0, scale, (each.width, len(classes))).tolist() for each in columns]
    return ModelFile(
        intercept=rng.normal(size=len(classes)).tolist(),
        terms=[
            Term(encoding=column, peers=["bank"], weights=each)
            for column, each in zip(columns, weights, strict=True)
        ],
        classes=classes,
        study=Study(peers=["bank"], layout="horizontal", label="y"),
        privacy={"bank": Spent(exact=True, releases=1, values=1)},
    )


def hostile_model():
    columns = [{"name": name, "levels": HOSTILE} for name in HOSTILE]
    return random_model(columns, classes=HOSTILE)
