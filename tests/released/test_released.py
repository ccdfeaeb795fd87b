"""All that 0.1.0 offered is still offered, and its models predict what they did."""

import json

import numpy as np
import pandas as pd
import pytest
from released import record

RELEASED = json.loads((record.HERE / "interface.json").read_text("utf-8"))
KEYS = ["protocol", "model", "kernel", "config", "gpu"]
PREDICTED = pd.read_csv(record.HERE / "predictions.csv", index_col=KEYS)["predicted_s"]
MODELS = PREDICTED.index.unique("model").tolist()

# Models whose predictions were changed on purpose. The changelog says why.
CHANGED = {"hybrid"}
# Fits that iterate differ in their last digits from one processor or library version to the next.
TOLERANCE = 1e-4
# Training a float32 network magnifies rounding errors. Between OpenBLAS's AVX2 and AVX-512 kernels,
# these predictions of `neusight` were measured to differ by up to 0.074%.
NETWORK_TOLERANCES = {"neusight": 0.005}


def withdrawn(released, offered):
    """Each released name that is not offered now, with the place that had it."""
    lost = [place for place in released if place not in offered]
    for place in released.keys() & offered.keys():
        lost += [f"{place}: {name}" for name in released[place] if name not in offered[place]]
    return lost


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return record.run_models(RELEASED["names"]["models"], tmp_path_factory.mktemp("released"))


def test_a_withdrawn_name_is_noticed():
    released = {"run": ["--jobs", "--out"], "ui": []}
    assert withdrawn(released, {"run": ["--out", "--new"]}) == ["ui", "run: --jobs"]


@pytest.mark.parametrize(
    ("part", "describe"),
    [
        ("commands", record.commands),
        ("spec keys", record.spec_keys),
        ("python", record.python_names),
        ("names", record.listings),
    ],
)
def test_nothing_is_withdrawn(part, describe):
    assert withdrawn(RELEASED[part], describe()) == []


def test_models_keep_their_parameters():
    released = RELEASED["model parameters"]
    assert withdrawn(released, record.model_parameters(released)) == []


def test_tables_keep_their_columns(run, tmp_path):
    assert withdrawn(RELEASED["columns"], record.output_columns(run, tmp_path)) == []


@pytest.mark.parametrize("model", MODELS)
def test_a_model_predicts_what_it_did(run, model):
    before = PREDICTED.xs(model, level="model").dropna()
    now = record.predictions_of(run).xs(model, level="model").reindex(before.index)
    assert len(before) > 0
    assert now.notna().all()
    unchanged = np.allclose(now, before, rtol=NETWORK_TOLERANCES.get(model, TOLERANCE), atol=0)
    assert unchanged == (model not in CHANGED), f"now over before: {(now / before).describe()}"
