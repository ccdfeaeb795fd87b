"""Saved models of every format load, and predict what they did. formats/record.py made them."""

import json
import sys
import tarfile
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from saved.pickles import private_paths

import evalkit

pytestmark = pytest.mark.filterwarnings("ignore")
FORMATS = ("format-1", "format-2")
REFITTED = ("hybrid", "pretrained-hybrid", "residual-of-hybrid")


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for name in FORMATS:
        with tarfile.open(Path(__file__).with_name("formats") / f"{name}.tar.xz") as opened:
            opened.extractall(folder / name, filter="data")
    return folder


def can_run_here(folder):
    """A class from a script is saved as bytecode, which only the same minor version can run."""
    saved = json.loads((folder / "evalkit-model.json").read_bytes())["info"]["versions"]["python"]
    return folder.name != "user-script" or saved.startswith("{}.{}.".format(*sys.version_info))


@pytest.mark.parametrize("name", FORMATS)
def test_every_kind_of_model_predicts_what_it_did(archives, name):
    rows = pd.read_csv(archives / name / "rows.csv")
    expected = pd.read_csv(archives / name / "expected.csv").drop(columns=list(REFITTED))
    assert {"random-forest", "roofline", "residual", "user-file", "user-script"} <= set(expected)
    for model in filter(can_run_here, (archives / name / kind for kind in expected)):
        table = evalkit.load_model(model).table(rows)
        # A time that beats the GPU's peaks is now withheld.
        is_kept = (table["assumed"] != "impossible").to_numpy()
        assert table["predicted_s"].count() >= 3, model.name
        np.testing.assert_allclose(
            table["predicted_s"][is_kept], expected[model.name][is_kept], 1e-5, err_msg=model.name
        )


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("kind", REFITTED)
def test_a_hybrid_is_fitted_again_to_its_rows(archives, name, kind):
    rows = pd.read_csv(archives / name / "rows.csv")
    expected = pd.read_csv(archives / name / "expected.csv")
    before = expected[kind].fillna(expected["hybrid"])  # a pretrained one declined its own GPUs
    now = evalkit.load_model(archives / name / kind).predict(rows)
    # The model may have been improved since. On the GPU that it has times of, it must agree.
    is_known = rows["gpu"] == "GTX 980"
    assert np.isfinite(now).all()
    assert np.abs(np.log(now / before))[is_known].median() < 0.1


def test_loading_a_hybrid_of_format_1_says_that_it_was_refitted(archives):
    with pytest.warns(UserWarning, match="has been fitted again"):
        evalkit.load_model(archives / "format-1/hybrid")


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("kind", ["random-forest", "roofline", "residual", "user-file", "hybrid"])
def test_mlflow_loads_it_too(archives, name, kind):
    rows = pd.read_csv(archives / name / "rows.csv")
    folder = archives / name / kind
    served = mlflow.pyfunc.load_model(folder).predict(rows)
    np.testing.assert_allclose(served, evalkit.load_model(folder).predict(rows))


def test_format_2_names_no_module_of_evalkit(archives):
    assert private_paths(archives / "format-1/random-forest")
    for folder in filter(Path.is_dir, (archives / "format-2").iterdir()):
        assert private_paths(folder) == set(), folder.name
        assert "loader_module: evalkit\n" in (folder / "MLmodel").read_text("utf-8")


@pytest.mark.parametrize("kind", ["tuned-by-user-score", "residual-of-hybrid", "stargazer"])
def test_a_model_of_format_1_can_be_saved_in_format_2(archives, kind, tmp_path):
    rows = pd.read_csv(archives / "format-1/rows.csv")
    old = evalkit.load_model(archives / "format-1" / kind)
    saved = old.save(tmp_path / "model")
    assert private_paths(saved) == set()
    np.testing.assert_allclose(evalkit.load_model(saved).predict(rows), old.predict(rows))
