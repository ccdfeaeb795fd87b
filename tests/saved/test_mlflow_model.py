"""A saved model is a standard MLflow model, and predicts as it did in the run."""

import subprocess
import sys
from itertools import product

import mlflow
import numpy as np
import pandas as pd
import pytest
from helpers import NOT_FOR_SIMULATED, QUICKER, run_bare, small_table
from saved.pickles import private_paths

import evalkit
from evalkit.data.checks.outliers import impossible_rows
from evalkit.data.columns import KEY
from evalkit.data.load import load_measurements
from evalkit.data.simulated import simulated_measurements
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.models.registry import built_in_models
from evalkit.spec.schema import DataSpec

NEW_GPU = {"split": "leave-one-gpu-out", "folds": ["GTX 980"]}
NEW_ROWS = {"split": "random-rows", "folds": ["fold 1"]}
LOAD_AND_PREDICT = """
import sys
from pathlib import Path
import mlflow.pyfunc, numpy, pandas

for folder in map(Path, sys.argv[1:]):
    model = mlflow.pyfunc.load_model(folder / "model")
    numpy.save(folder / "times.npy", model.predict(pandas.read_parquet(folder / "rows.parquet")))
"""


def in_a_new_process(folders):
    """What each folder's model predicts for its rows, by MLflow's interface alone."""
    done = subprocess.run(
        [sys.executable, "-c", LOAD_AND_PREDICT, *folders], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return [np.load(folder / "times.npy") for folder in folders]


def products():
    """Invented matrix products, for a model that needs an operator's shape."""
    shapes = product(["GTX 980", "T4", "L4"], [256, 1024, 4096], [512, 2048])
    rows = pd.DataFrame(shapes, columns=["gpu", "m", "n"])
    rows = rows.assign(kernel="product", operator="gemm", k=1024)
    rows["time_s"] = 5e-6 + rows["m"] * rows["n"] * np.linspace(9e-10, 2e-10, len(rows))
    return load_measurements(DataSpec(source=[rows]))


def saved_for_a_fold(data, protocol, models, folder):
    """Save each model that applies, fitted on the fold's training rows, beside the scored rows.

    Gives what each predicted for those rows in a run.
    """
    entries = {name: {"model": name, "params": QUICKER.get(name, {})} for name in models}
    spec = {"data": data.frame, "protocols": [protocol], "models": list(entries.values())}
    run = run_bare(spec, folder / "run", jobs=1)
    assert not run.failed
    secret = data.having("timing") + (data.having("counter") if protocol is NEW_GPU else [])
    expected = {}
    for name, predicted in run.predictions.groupby("model", observed=True):
        held_out = predicted[list(KEY)].astype(str).merge(data.frame)
        train = pd.concat([data.frame, held_out]).drop_duplicates(list(KEY), keep=False)
        options = {"protocol": protocol["split"], "cross_validate": False}
        model = evalkit.fit({"source": train}, entries[name], **options)
        model.save(folder / name / "model")
        held_out.drop(columns=secret).to_parquet(folder / name / "rows.parquet")
        times = predicted["predicted_s"].to_numpy()
        # A saved model withholds a time that beats the GPU's peaks, where a run scores it.
        is_impossible = impossible_rows(held_out.assign(time_s=times), built_in_catalogue())
        expected[name] = np.where(is_impossible, np.nan, times)
    return expected


def save_a_notebooks_class(folder):
    per_byte_s = 3e-11

    class Mine(evalkit.Model):
        def predict(self, X):
            return per_byte_s * X["bytes"].to_numpy()

    evalkit.fit(small_table(), Mine(), cross_validate=False).save(folder / "model")
    rows = pd.DataFrame({"kernel": "add", "gpu": "B200", "bytes": [1000, 5000]})
    rows.to_parquet(folder / "rows.parquet")


@pytest.mark.filterwarnings("ignore")
def test_a_class_from_a_notebook_and_every_built_in_model_predict_in_a_new_process(tmp_path):
    save_a_notebooks_class(tmp_path / "notebook")
    data = simulated_measurements(sizes=4)
    names = set(built_in_models()) - NOT_FOR_SIMULATED
    expected = saved_for_a_fold(data, NEW_GPU, sorted(names), tmp_path)
    expected |= saved_for_a_fold(data, NEW_ROWS, sorted(names - set(expected)), tmp_path)
    expected |= saved_for_a_fold(products(), NEW_GPU, ["tile-wave"], tmp_path)
    assert set(expected) == {*names, "tile-wave"}

    assert [name for name in expected if private_paths(tmp_path / name / "model")] == []

    of_notebook, *loaded = in_a_new_process([tmp_path / name for name in ("notebook", *expected)])
    assert of_notebook == pytest.approx([3e-8, 15e-8])
    for name, times in zip(expected, loaded, strict=True):
        np.testing.assert_allclose(times, expected[name], rtol=1e-6, err_msg=name)


def test_the_registry_serves_it_with_its_schema_and_scores(new_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = f"sqlite:///{new_store(tmp_path / 'mlflow.db')}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    model = evalkit.fit(small_table(), "linear", jobs=1)
    folder = model.save(tmp_path / "model")

    client = mlflow.MlflowClient(store, store)
    client.create_registered_model("times")
    client.create_model_version("times", folder.as_uri())
    served = mlflow.pyfunc.load_model("models:/times/1")

    rows = small_table().drop(columns="time_s")
    assert served.predict(rows).tolist() == model.predict(rows).tolist()
    inputs = served.metadata.get_input_schema().input_names()
    assert set(rows) <= set(inputs)
    assert "time_s" not in inputs
    about = served.metadata.metadata
    assert about["scores"]["leave-one-gpu-out"]["mape"] == model.summary["mape"].item()
    assert about["versions"]["evalkit"] == evalkit.__version__
