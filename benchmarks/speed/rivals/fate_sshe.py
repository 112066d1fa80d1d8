"""FATE's vertical logistic regression under Paillier encryption, on rows aligned for free."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fate.arch.dataframe import PandasReader
from fate.arch.launchers.multiprocess_launcher import launch
from fate.ml.glm.hetero.sshe import SSHELogisticRegression
from linear import design

EPOCHS, BATCH, RATE = 2, 10_000, 1.0


def party(context):
    tables = Path(next(a for a in sys.argv if a.startswith("--tables=")).partition("=")[2])
    guest, test = context.is_on_guest, pd.read_csv(tables / "test.csv")
    rows = pd.read_csv(tables / "peer0.csv")
    if not guest:
        rows = pd.read_csv(tables / "peer1.csv").drop(
            columns=rows.columns.drop("label"), errors="ignore"
        )
    frame = design(rows, test).assign(id=rows.index, sample=rows.index)
    reader = PandasReader("sample", match_id_name="id", label_name="label" if guest else None)
    data = reader.to_frame(context, frame.assign(label=rows["label"]) if guest else frame)
    context.mpc.init()
    model = SSHELogisticRegression(
        EPOCHS, BATCH, 0, "diff", RATE, {"method": "zeros", "fit_intercept": True}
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
