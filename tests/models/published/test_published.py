"""The shipped comparisons of whole steps give the published predictors their authors' scores."""

import pytest
import yaml
from helpers import run_bare, small_table

from evalkit import InputError, NotApplicable
from evalkit.models.published.neusight_published import NeuSightPublished
from evalkit.spec.loader import shipped_specs


def run_the_published(name, source, folder):
    """The shipped spec's published predictors, on the authors' unseen GPUs."""
    spec = yaml.safe_load(shipped_specs()[name].read_text("utf-8"))
    spec["data"] = {"source": [source, name], "configs_per_kernel": 20}
    spec["protocols"] = [entry for entry in spec["protocols"] if entry["name"] == "unseen-gpus"]
    spec["models"] = [entry for entry in spec["models"] if "-published" in str(entry)]
    spec.pop("report", None)
    return run_bare(spec, folder, jobs=1)


def test_neusights_scores(mirror, tmp_path):
    run = run_the_published("neusight-steps", "neusight", tmp_path / "run")
    mape = run.summary.set_index("model")["mape_pooled"].to_dict()
    assert mape == pytest.approx(
        {
            "neusight-published": 8.37,
            "roofline-published": 35.7,
            "li-published": 107.2,
            "habitat-published": 457.1,
        },
        rel=0.001,
    )
    rows = run.predictions.query("model == 'neusight-published'")
    assert len(rows) == len(rows.drop_duplicates(["kernel", "gpu"])) == 36


def test_pipeweaves_scores(mirror, tmp_path):
    run = run_the_published("llm-steps", "moe", tmp_path / "run")
    mape = run.summary.set_index("model")["mape_pooled"].round(1).to_dict()
    assert mape == {
        "pipeweave-published": 8.9,
        "neusight-by-pipeweave": 28.3,
        "roofline-published": 42.6,
    }
    assert set(run.summary["n"]) == {10}


def test_other_data_is_declined_and_an_unknown_predictor_is_refused():
    with pytest.raises(NotApplicable, match="only for the steps of `neusight-steps`"):
        NeuSightPublished().predict(small_table())
    with pytest.raises(InputError, match='Did you mean "habitat"'):
        NeuSightPublished("habitats").check_params()
