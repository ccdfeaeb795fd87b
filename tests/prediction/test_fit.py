"""Fitting on all rows, and predicting rows that have no time."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_bare, small_table, write

import evalkit
from evalkit import InputError

SPEC = """
data: timings.csv
protocols: [leave-one-gpu-out, leave-one-kernel-out]
models: [roofline, {name: ridge, model: sklearn.linear_model.Ridge}]
"""


class Fixed(evalkit.Model):
    def __init__(self, time_s=1.0):
        self.time_s = time_s

    def predict(self, X):
        return np.full(len(X), self.time_s)


class PerIntensity(evalkit.Model):
    def predict(self, X):
        return (X["intensity"] / X["bandwidth_gb_s"]).to_numpy()


def fit(*arguments, **options):
    return evalkit.fit(*arguments, cross_validate=False, **options)


def test_the_command_saves_the_entry_with_the_runs_scores(quick_cli, tmp_path):
    small_table().to_csv(tmp_path / "timings.csv", index=False)
    spec = write(tmp_path / "study.yaml", SPEC)
    run = run_bare(spec, tmp_path / "run", jobs=1)
    done = quick_cli("fit", spec, "--model", "ridge", "-o", "ridge")
    assert done.returncode == 0, done.stderr
    assert "6 cached, 0 to run" in done.stderr
    assert "fitted on 36 rows for leave-one-gpu-out" in done.stdout

    saved = evalkit.load_model(tmp_path / "ridge")
    assert saved.summary["mape"].tolist() == run.summary.query("model == 'ridge'")["mape"].tolist()
    assert not list(run.path.rglob("*.pkl"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "say which model to fit, of roofline, ridge"),
        (["--model", "rigde"], 'Did you mean "ridge"?'),
        (["--model", "ridge", "--protocol", "new"], 'unknown protocol "new"'),
    ],
)
def test_the_command_says_what_to_choose(quick_cli, tmp_path, arguments, message):
    small_table().to_csv(tmp_path / "timings.csv", index=False)
    done = quick_cli("fit", write(tmp_path / "study.yaml", SPEC), *arguments, "-o", "model")
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(("rank_by", "chosen"), [("mape", 1.0), ("log_error", 4.0)])
def test_tuning_goes_by_the_score_that_ranks(rank_by, chosen):
    # Times of 1, 4 and 4. Saying 1 gives a MAPE of 50% and a log error of 152%, and saying 4
    # gives 100% and 59%.
    table = small_table()
    table["time_s"] = table["kernel"].map({"add": 1.0, "poly": 4.0, "exp": 4.0})
    model = {"model": Fixed, "tune": {"time_s": [1.0, 4.0]}}
    spec = {"data": table, "protocols": "leave-one-gpu-out", "models": [model], "rank_by": rank_by}
    with pytest.warns(UserWarning):  # the audit doubts these times
        fitted = fit(spec)
    assert set(fitted.predict(table)) == {chosen}


def test_new_rows_are_read_derived_and_given_specifications_as_in_the_run(tmp_path):
    table = small_table().rename(columns={"kernel": "routine", "bytes": "traffic"})
    write(tmp_path / "gpus.csv", "gpu,bandwidth_gb_s\nPrototype,500\n")
    data = {
        "source": table,
        "columns": {"kernel": "routine", "bytes": {"from": "traffic", "unit": "KB"}},
        "derive": {"intensity": "flops / bytes"},
        "gpus": tmp_path / "gpus.csv",
        "drop": [],
    }
    with pytest.warns(UserWarning):  # in these units, the times beat the hardware
        folder = fit(data, PerIntensity()).save(tmp_path / "model")
    (tmp_path / "gpus.csv").unlink()

    rows = pd.DataFrame({"routine": ["add"], "flops": [8e6], "traffic": [2]})
    table = evalkit.load_model(folder).table(rows, on=["Tesla T4", "Prototype"])
    assert table["gpu"].tolist() == ["T4", "Prototype"]
    assert table["predicted_s"].tolist() == pytest.approx([4000 / 320, 4000 / 500])


def test_rows_come_back_in_their_order_whatever_time_they_have():
    model = fit(small_table(), "linear")
    times = model.predict(small_table().drop(columns="time_s"))
    order = [7, 30, 7, 2]
    assert model.predict(small_table().iloc[order].assign(time_s=5.0)) == pytest.approx(
        times[order]
    )


def test_rows_that_lack_what_the_model_learned_from_are_refused():
    model = fit(small_table(), {"model": "linear", "features": ["bytes"]})
    with pytest.raises(InputError, match="bytes"):
        model.predict(small_table()[["kernel", "gpu", "flops"]])
    with pytest.raises(InputError, match="The rows lack"):
        fit(small_table(), "linear").predict(small_table()[["kernel", "gpu"]])


def test_a_model_that_does_not_apply_says_why():
    with pytest.raises(InputError, match=r"bsp does not apply to these measurements: needs"):
        fit(small_table(), "bsp")


def test_fitting_leaves_the_callers_random_numbers_alone():
    np.random.seed(5)
    expected = np.random.random(2)
    np.random.seed(5)
    np.random.random()
    fit(small_table(), "constant")
    assert np.random.random() == expected[1]
