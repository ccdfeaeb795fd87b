"""The shipped tasks, and the stored scores against the code as it is now."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import BARE

from evalkit import pipeline
from evalkit.benchmark.contestants import designed_on, shipped_benchmark
from evalkit.benchmark.fits import fit_entrants
from evalkit.benchmark.fold_scores import FOLD, read_scores
from evalkit.benchmark.leaderboard import Leaderboard
from evalkit.benchmark.tasks import differences, tasks_of
from evalkit.models.entry import entries_of
from evalkit.report.benchmark.tables import for_the_docs
from evalkit.report.tables.table import markdown
from evalkit.spec.schema import ModelSpec

# One has counters and one has shapes, so that every model without timed runs applies to one.
SMALL_TASKS = ("rodinia/from-one-gpu", "llm-layers/new-gpu")
TOLERANCE = 0.02  # libraries' versions and processors move a learned model's score a little
# Training a float32 network magnifies rounding errors. Each value is twice the widest range of a
# score on the two folds below, over 21 fits whose starting weights differed only in the last bit:
# 6.2% for `mlp` and 2.0% for `neusight`. Between AVX2 and AVX-512 they moved by 2.9% and 0.8%.
NETWORK_TOLERANCES = {"mlp": 0.124, "neusight": 0.04}
REMEDY = "Run `make scores`."


def test_a_model_under_another_name_or_as_a_base_keeps_its_datasets():
    (built,) = entries_of(ModelSpec(model="linear", name="mine", base="bsp"), Path())
    assert designed_on(built) == {"amaris2016"}


def test_a_mark_covers_every_dataset_of_the_source():
    tasks = Leaderboard(read_scores()).tasks
    assert set(tasks.query("model == 'bsp' and seen")["dataset"]) == {"amaris2016", "rodinia"}


@pytest.mark.parametrize("task", SMALL_TASKS)
def test_no_model_has_drifted_from_its_stored_scores(mirror, task):
    stored = read_scores()
    spec, origin = shipped_benchmark()
    protocols = [protocol for protocol in spec.protocols if protocol.name == task]
    plan, _ = pipeline.plan_with_scores(spec.model_copy(update={"protocols": protocols}), origin)
    assert not differences(tasks_of(plan), stored.index.tasks), REMEDY

    fold = plan.fits[0].fold.name
    plan = replace(plan, fits=[fit for fit in plan.fits if fit.fold.name == fold])
    now = fit_entrants(plan, refits_yardstick=True)[1].folds
    then = stored.folds[(stored.folds["task"] == task) & (stored.folds["fold"] == fold)]
    for score in ("predicted", "log_error", "bias"):
        expected = then.set_index(["model", *FOLD])[score].to_dict()
        found = now.set_index(["model", *FOLD])[score].to_dict()
        allowed = {
            key: pytest.approx(value, rel=NETWORK_TOLERANCES.get(key[0], TOLERANCE))
            for key, value in expected.items()
        }
        assert found == allowed, REMEDY


def test_the_docs_have_the_stored_leaderboard():
    page = Path(__file__).parents[2] / "docs" / "benchmark.md"
    for table in for_the_docs(Leaderboard(read_scores().finished()).view):
        assert markdown(table) in page.read_text("utf-8"), REMEDY


def test_scores_of_version_1_rank_on_the_tasks_that_did_not_change(quick_cli, tmp_path):
    done = quick_cli("benchmark", Path(__file__).parent / "format-1", *BARE)
    assert "datacenter-vllm/new-architecture is skipped" in done.stderr
    assert "random-forest stands in for up to 3% of the rows of amaris2016/" in done.stderr
    tasks = pd.read_csv(tmp_path / "runs/benchmark/tasks.csv").query("model == 'mine'")
    errors = tasks.set_index("task")["log_error"].dropna()
    assert set(errors.index) == {
        "amaris2016/new-architecture",
        "moe/new-architecture",
        "deepbench/new-kernel",
    }
    folds = [32.5799, 50.8087, 30.0106, 45.2716]
    assert errors["moe/new-architecture"] == pytest.approx(sum(folds) / len(folds), rel=1e-4)
