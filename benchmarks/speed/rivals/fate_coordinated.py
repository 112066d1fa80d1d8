"""FATE's vertical logistic regression under Paillier encryption, on rows aligned for free.

This is its coordinated one, in which an arbiter holds the key. Its two-party one, SSHE, encrypts
more, and rescales secret shares in a way that now and then overflows and ruins the model.
"""

import math
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fate.arch.dataframe import PandasReader
from fate.arch.launchers.multiprocess_launcher import launch
from fate.ml.glm import (
    CoordinatedLRModuleArbiter,
    CoordinatedLRModuleGuest,
    CoordinatedLRModuleHost,
)
from linear import design

# Its time goes to encrypting a number for each row and epoch, so it gets one epoch. These steps
# come within 0.4 AUC of the best that its quadratic stand-in for the loss allows.
BATCHES = 12
PRECISION = 8  # bits of a feature. The default, 23, makes products with ciphertexts slower
STEPS = {
    "epochs": 1,
    "optimizer_param": {
        "method": "sgd",
        "penalty": None,
        "alpha": 0,
        "optimizer_params": {"lr": 1.5, "momentum": 0.7},
    },
    "learning_rate_param": {"method": "linear", "scheduler_params": {"start_factor": 1.0}},
}


def party(context):
    if context.is_on_arbiter:
        arbiter = CoordinatedLRModuleArbiter(early_stop="diff", tol=0, batch_size=None, **STEPS)
        arbiter.fit(context)
        return
    tables, guest = Path(os.environ["TABLES"]), context.is_on_guest
    test, rows = pd.read_csv(tables / "test.csv"), pd.read_csv(tables / "peer0.csv")
    if not guest:
        rows = pd.read_csv(tables / "peer1.csv").drop(
            columns=rows.columns.drop("label"), errors="ignore"
        )
    frame = design(rows, test).assign(id=rows.index, sample=rows.index)
    reader = PandasReader(
        "sample",
        match_id_name="id",
        label_name="label" if guest else None,
        partition=os.cpu_count(),
        block_row_size=len(rows),  # by default 128, with overhead for each block
    )
    data = reader.to_frame(context, frame.assign(label=rows["label"]) if guest else frame)
    model = (CoordinatedLRModuleGuest if guest else CoordinatedLRModuleHost)(
        batch_size=math.ceil(len(rows) / BATCHES),
        init_param={"method": "zeros", "fit_intercept": True},
        floating_point_precision=PRECISION,
        **STEPS,
    )
    start = time.perf_counter()
    model.fit(context, data)
    seconds = time.perf_counter() - start
    columns = design(test[rows.columns], test)[model.estimator.header]
    scores = columns.to_numpy() @ model.estimator.w.detach().numpy().ravel()[: columns.shape[1]]
    if guest:
        np.savetxt("scores.csv", scores + context.hosts.get("scores")[0])
        np.savetxt("seconds.csv", [seconds])
    else:
        context.guest.put("scores", scores.tolist())


if __name__ == "__main__":
    launch(party)
