"""A target other than time, from the table to the run folder, the report and a saved model."""

import re
import shutil
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import NOT_FOR_SIMULATED, QUICKER, protocol, run_bare, small_table, write

import evalkit
from evalkit.data.columns import ENERGY, KEY, POWER, target_named
from evalkit.data.load import load_measurements
from evalkit.data.simulated import simulated_measurements
from evalkit.engine.fit import fit_and_predict
from evalkit.models.entry import entries_of
from evalkit.models.registry import built_in_models, find_class
from evalkit.pipeline import prepare
from evalkit.protocols.folds import make_folds
from evalkit.protocols.views import make_view
from evalkit.results.scores import scores_for
from evalkit.spec.schema import DataSpec, ModelSpec

OUTCOMES = ["time_s", "power_w", "energy_j", "loaded_clock_mhz", "heat"]
MODELS = {
    **{name: {"model": name} for name in sorted(set(built_in_models()) - NOT_FOR_SIMULATED)},
    "tuned": {"model": "svr", "tune": {"C": [0.1, 10]}},
    "transfer": {"model": "linear", "transfer": True},
}


@cache
def views(target):
    """One fold's view, from a table and from a copy with other outcomes in the scored rows."""
    random = np.random.default_rng(0)
    rows = simulated_measurements(sizes=3).frame
    rows = rows.assign(power_w=random.uniform(30, 70, len(rows)))
    rows = rows.assign(energy_j=rows.eval("power_w * time_s"), heat=rows["power_w"] + 9)
    rows["loaded_clock_mhz"] = 2000 - rows["power_w"]
    chosen = protocol("missing-cells", counters="own", calibration=1)

    def load(frame):
        return load_measurements(DataSpec(source=frame, drop=[]), audited=False, target=target)

    plain = load(rows)
    fold = make_folds(plain.frame, plain.roles, chosen, 0)[0]
    scored = fold.scored.positions
    rows.loc[scored, OUTCOMES] *= random.uniform(0.01, 100, (len(scored), len(OUTCOMES)))
    scrambled = load(rows)
    assert (plain.frame[target.column] != scrambled.frame[target.column]).sum() == len(scored)
    return [make_view(one.frame, one.roles, chosen, fold, 0, target) for one in (plain, scrambled)]


@pytest.mark.parametrize("target", ["power_w", "energy_j", "heat"])
def test_no_outcome_reaches_a_model(target):
    plain, scrambled = views(target_named(target))
    assert {*plain.train, *plain.held_out}.isdisjoint(OUTCOMES)
    assert plain.held_out.equals(scrambled.held_out)
    assert plain.times.equals(scrambled.times)


@pytest.mark.parametrize("target", [POWER, ENERGY], ids=lambda target: target.label)
@pytest.mark.parametrize("name", MODELS)
def test_no_prediction_moves_and_only_models_of_time_decline(name, target):
    spec = ModelSpec(**MODELS[name], params=QUICKER.get(name, {}))
    (entry,) = entries_of(spec, Path(), scores_for(target)["log_error"])
    plain, scrambled = (fit_and_predict(entry, view) for view in views(target))
    family = find_class(spec.model, Path()).family
    if family in ("analytical", "hybrid") and name not in ("energy-roofline", "dvfs"):
        assert plain.reason == f"predicts time_s, and not {target.column}"
    else:
        assert plain.status == "ok", plain.reason
        assert plain.values[target.predicted].notna().any()
        assert plain.values.equals(scrambled.values)


def test_regret_is_the_energy_lost_at_the_setting_that_looks_most_frugal():
    rows = pd.DataFrame(
        [
            ("n=1 power_limit_w=100", 100, 120, 90),  # chosen, and 20% above the best
            ("n=1 power_limit_w=200", 200, 100, 95),
            ("n=9 power_limit_w=100", 100, 900, 850),  # chosen, and the best
            ("n=9 power_limit_w=200", 200, 950, 990),
        ],
        columns=["config", "power_limit_w", "measured_j", "predicted_j"],
    )
    regret = scores_for(ENERGY)["regret"].of(rows.assign(kernel="k", gpu="T4"))
    assert regret == pytest.approx(10)


def sweep():
    rows = small_table().merge(pd.DataFrame({"clock_mhz": [900, 1100, 1300, 1500]}), how="cross")
    noise = np.random.default_rng(0).uniform(0.9, 1.1, len(rows))
    return rows.assign(
        time_s=rows["time_s"] * 3000 / rows["clock_mhz"],
        power_w=(25 + 1e-8 * rows["clock_mhz"] ** 3) * noise,
    )


@pytest.fixture(scope="module")
def energy_run(tmp_path_factory):
    spec = {
        "name": "joules",
        "target": "energy_j",
        "data": sweep(),
        "protocols": [{"split": "top-of-range", "group": "clock_mhz"}],
        "models": ["energy-roofline", {"model": "linear", "importance": True}],
        "report": {"formats": "svg"},
    }
    return run_bare(spec, tmp_path_factory.mktemp("energy") / "run", report=True, jobs=1)


def test_the_result_columns_take_the_targets_unit(energy_run):
    rows = energy_run.predictions.merge(energy_run.measurements, on=list(KEY))
    assert set(rows["clock_mhz"]) == {1500}
    np.testing.assert_allclose(rows["measured_j"], rows["power_w"] * rows["time_s"])
    errors = (rows["predicted_j"] - rows["measured_j"]) ** 2
    rmse = errors.groupby(rows["model"]).mean() ** 0.5
    summary = energy_run.summary.set_index("model")
    np.testing.assert_allclose(summary.loc[rmse.index, "rmse_j_pooled"], rmse)
    assert "joules" in energy_run.causes
    in_seconds = {name for name in summary if re.search(r"_s(_|$)", name)}
    assert all(name.startswith(("fit_s", "predict_s")) for name in in_seconds)


def test_no_figure_or_table_of_an_energy_run_says_seconds(energy_run):
    files = [*energy_run.path.glob("figures/*"), *energy_run.path.glob("tables/*")]
    # These two give the time that a model took to fit.
    shown = [path for path in files if not path.name.startswith(("cost", "effort"))]
    assert len(shown) > 10
    in_seconds = re.compile(
        r"seconds|\d [mµn]?s\b|\(s\)|(measured|predicted) time|(measured|predicted|rmse)_s\b"
        r"|too (long|short)|fastest",
        re.IGNORECASE,
    )
    for path in shown:
        text = path.read_text("utf-8").replace("fastest_gpu", "")
        assert not in_seconds.search(text), path.name
    assert "Measured energy" in (energy_run.path / "figures/predicted-measured.svg").read_text(
        "utf-8"
    )


def test_the_manuals_spec_is_valid_for_the_example_table(tmp_path):
    root = Path(__file__).parent.parent
    page = (root / "docs" / "energy.md").read_text("utf-8")
    shutil.copy(root / "examples" / "clocks.csv", tmp_path)
    plan = prepare(write(tmp_path / "clocks.yaml", re.search(r"```yaml\n(.*?)```", page, re.S)[1]))
    assert plan.data[0].frame["energy_j"].max() < 5  # so milliseconds and watts were understood
    assert len(plan.fits) == 4 * (3 + 6 + 3)


def test_a_saved_model_predicts_in_its_targets_unit(tmp_path):
    spec = {"target": "power_w", "data": sweep(), "protocols": "random-rows", "models": "dvfs"}
    with warnings.catch_warnings(action="ignore"):
        evalkit.fit(spec, cross_validate=False).save(tmp_path / "model")
    model = evalkit.load_model(tmp_path / "model")
    table = model.table(sweep().drop(columns=["time_s", "power_w"]))
    assert model.target.unit == "W"
    assert (table["predicted_w"] / sweep()["power_w"] - 1).abs().mean() < 0.1
