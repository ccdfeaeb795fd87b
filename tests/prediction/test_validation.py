"""A saved model checks what it is asked, and what it answers."""

from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import evalkit
from evalkit import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CASES = Path(__file__).parents[1] / "cases"
ROWS = CASES / "saved_model_rows.csv"


def fit(source, model):
    return evalkit.fit(source, model, cross_validate=False)


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    model = {"model": "random-forest", "params": {"n_estimators": 5}}
    return fit(CASES / "impossible_row.csv", model).save(
        tmp_path_factory.mktemp("forest") / "model"
    )


def test_the_command_refuses_a_mistyped_gpu_and_blanks_an_impossible_time(forest, quick_cli):
    """The second row moves 644 GB, for which a T4 needs 2 s."""
    done = quick_cli("predict", ROWS, "--model", forest, "--on", "H1000")
    assert (done.returncode, done.stdout) == (2, "")
    assert 'unknown GPU "H1000"' in done.stderr

    done = quick_cli("predict", ROWS, "--model", forest, "--on", "T4", "-o", "out.csv")
    table = pd.read_csv("out.csv")
    assert table["predicted_s"][0] > 6.4e9 / 320e9
    assert np.isnan(table["predicted_s"][1])
    assert table["assumed"][1] == "impossible"
    assert "shorter than the GPU's peaks allow" in done.stderr


@pytest.mark.parametrize("load", [evalkit.load_model, mlflow.pyfunc.load_model])
def test_python_and_mlflow_make_the_same_checks(forest, load):
    model = load(forest)
    rows = pd.read_csv(ROWS)
    no_work = [{"kernel": "k1"}, {"kernel": "k1", "problem_size": 9, "flops": 0, "bytes": 0}]
    rows = pd.concat([rows, pd.DataFrame(no_work)], ignore_index=True).assign(gpu="T4")
    assert np.isnan(model.predict(rows)).tolist() == [False, True, True, True]
    with pytest.raises(InputError, match='row 1: unknown GPU "H1000"'):
        model.predict(rows.assign(gpu=["T4", "H1000", "T4", "T4"]))
    with pytest.raises(InputError, match='unknown precision "bf17"'):
        model.predict(rows.assign(precision="bf17"))


def test_a_model_that_ignores_its_inputs_gives_an_empty_row_no_time():
    rows = pd.DataFrame({"kernel": "k1", "flops": [1e6, None], "bytes": [1e6, None]})
    table = fit(CASES / "impossible_row.csv", "constant").table(rows, on="T4")
    assert table["assumed"].tolist() == ["", "no-work"]


def test_shapes_are_read_and_checked_as_in_predict(tmp_path):
    folder = fit(CASES / "impossible_row.csv", "roofline").save(tmp_path / "model")
    model = evalkit.load_model(folder)
    table = model.table(CASES / "does_not_fit.csv", on=["L4", "H200"])
    assert table["assumed"].tolist() == ["does-not-fit", ""]
    assert table["predicted_s"].isna().tolist() == [True, False]

    batched = pd.read_csv(CASES / "title_batch.csv").assign(gpu="H100 SXM")
    expected = model.predict(batched.rename(columns={"batch": "batch_size"}))
    assert mlflow.pyfunc.load_model(folder).predict(batched) == pytest.approx(expected)
    with pytest.raises(InputError, match='"copies" gives no dimension'):
        model.predict(batched.rename(columns={"batch": "copies"}))


def test_a_pretrained_hybrid_answers_for_the_gpus_that_it_was_pretrained_on():
    model = fit(CASES / "impossible_row.csv", {"model": "hybrid", "params": {"pretrained": True}})
    assert model.predict(ROWS, on="H100 SXM")[0] > 6.4e9 / 3350e9


def test_a_training_gpu_needs_no_specifications():
    rows = pd.DataFrame({"kernel": "k", "gpu": "Ours", "problem_size": range(1, 9)})
    model = fit(rows.assign(time_s=1e-3 * rows["problem_size"]), "linear")
    assert model.predict(rows, on="ours") == pytest.approx(1e-3 * rows["problem_size"], rel=0.2)
