"""Save a model of each kind with the evalkit on the path, and archive them with their predictions.

Run ``python record.py format-N.tar.xz MODEL...`` once, for a new format. An archive is never
made again: it stands for the models that users have saved. Its measurements are simulated.
"""

import contextlib
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import evalkit
from evalkit.data.columns import GPU
from evalkit.data.simulated import simulated_measurements

USER_FILE = """
import evalkit


class Streaming(evalkit.AnalyticalModel):
    needs = ("bytes", "bandwidth_bytes_s")
    parameters = {"launch_s": 5e-6, "efficiency": 0.5}
    varies_by = ("kernel",)

    def terms(self, work):
        dram = work["bytes"] / (self.efficiency * work["bandwidth_bytes_s"])
        return evalkit.added(launch=self.launch_s, dram=dram)
"""


class TimePerByte(evalkit.Model):
    """A class of a script's, which is saved with its bytecode."""

    needs = ("bytes",)

    def fit(self, X, y):
        self.per_byte_s_ = np.median(y / X["bytes"])
        return self

    def predict(self, X):
        return evalkit.added(dram=self.per_byte_s_ * X["bytes"]).time.to_numpy()


def worst_error(rows):
    return (rows["predicted_s"] / rows["measured_s"] - 1).abs().max()


# Parameters that keep the archive small.
SMALL = {
    "random-forest": {"n_estimators": 3, "max_depth": 4},
    "random-forest-tuned": {"trials": 2, "folds": 1},
    "xgboost": {"n_estimators": 3},
    "xgboost-residual": {"n_estimators": 3},
    "xgboost-tuned": {"trials": 2, "folds": 1},
    "mlp": {"steps": 5, "width": 4},
    "neural-cf": {"steps": 5},
    "neusight": {"steps": 5},
}
WITH_OPTIONS = {
    "user-file": {"model": "mine.py:Streaming"},
    "user-script": {"model": TimePerByte},
    "library-regressor": {"model": Ridge()},
    "residual": {"model": "linear", "base": "calibrated-roofline"},
    "residual-of-hybrid": {"model": "linear", "base": "hybrid"},
    "pretrained-hybrid": {"model": "hybrid", "params": {"pretrained": True}},
    "tuned": {"model": "svr", "tune": {"C": [0.1, 10]}},
    "tuned-by-user-score": {"model": "svr", "tune": {"C": [0.1, 10]}},
    "per-kernel": {"model": "linear", "per_kernel": True},
    "scaled": {"model": "roofline", "fit_scale": True},
}


def measurements():
    frame = simulated_measurements().frame
    frame = frame[frame["gpu"].isin(["Tesla K40", "GTX 980", "T4"])]
    side = np.round(np.cbrt(frame["flops"] / 2)).where(frame["kernel"] == "dense")
    operator = pd.Series("gemm", frame.index).where(side.notna())
    return frame.assign(operator=operator, m=side, n=side, k=side)


def record(names):
    frame = measurements()
    is_held_out = (frame["gpu"] == "GTX 980") & (frame.index % 3 == 0)
    rows = frame[is_held_out].drop(columns=["time_s", *GPU])
    pd.concat([rows, rows.assign(gpu="GTX 1080")]).to_csv("rows.csv", index=False)
    Path("mine.py").write_text(USER_FILE, "utf-8")
    entries = {name: {"model": name, "params": SMALL.get(name, {})} for name in names}
    expected = {}
    for name, entry in (entries | WITH_OPTIONS).items():
        spec = {"data": frame[~is_held_out], "protocols": "leave-one-gpu-out", "models": [entry]}
        if name == "tuned-by-user-score":
            spec |= {"metrics": [worst_error], "rank_by": "worst_error"}
        try:
            evalkit.fit(spec, cross_validate=False).save(name)
            expected[name] = evalkit.load_model(name).predict("rows.csv")
        except evalkit.InputError as error:
            print(f"{name} is left out: {error}")
    pd.DataFrame(expected).to_csv("expected.csv", index=False)
    return ["rows.csv", "expected.csv", *expected]


if __name__ == "__main__":
    archive, *models = sys.argv[1:]
    with (
        tarfile.open(archive, "x:xz", preset=9) as opened,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        for member in record(models):
            opened.add(member)
