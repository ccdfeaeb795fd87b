"""The shipped tasks, and the stored scores against the code as it is now."""

from dataclasses import replace
from pathlib import Path

import pytest

from evalkit import pipeline
from evalkit.benchmark.contestants import BASELINE, contestants, designed_on, shipped_benchmark
from evalkit.benchmark.fits import fit_entrants
from evalkit.benchmark.fold_scores import FOLD, read_scores
from evalkit.benchmark.leaderboard import Leaderboard
from evalkit.benchmark.tasks import differences, tasks_of
from evalkit.models.entry import entries_of
from evalkit.report.benchmark.tables import leaderboard
from evalkit.report.tables.table import markdown
from evalkit.spec.schema import ModelSpec

# One has counters and the other shapes, so that every model applies to one of them.
SMALL_TASKS = ("rodinia/from-one-gpu", "neusight/new-gpu")
TOLERANCE = 0.02  # libraries' versions and processors move a learned model's score a little
# Training a float32 network magnifies rounding errors. Each value is twice the widest range of a
# score on the two folds below, over 21 fits whose starting weights differed only in the last bit:
# 6.2% for `mlp` and 2.0% for `neusight`. Between AVX2 and AVX-512 they moved by 2.9% and 0.8%.
NETWORK_TOLERANCES = {"mlp": 0.124, "neusight": 0.04}
REMEDY = "Run `make scores`."


def test_the_stored_scores_are_of_the_shipped_tasks_and_contestants():
    index = read_scores().index
    assert list(index.tasks) == [protocol.name for protocol in shipped_benchmark()[0].protocols]
    assert len(index.tasks) >= 30
    assert len({task.dataset for task in index.tasks.values()}) == 10
    assert len({task.track for task in index.tasks.values()}) == 4
    assert BASELINE in index.models
    assert index.models.keys() <= contestants().keys()


def test_a_model_under_another_name_or_as_a_base_keeps_its_datasets():
    entry = ModelSpec(model="linear", name="mine", base="calibrated-roofline")
    (built,) = entries_of(entry, Path())
    development = {task.dataset for task in read_scores().index.tasks.values() if not task.sealed}
    assert designed_on(built) == development


@pytest.mark.parametrize("task", SMALL_TASKS)
def test_no_model_has_drifted_from_its_stored_scores(mirror, task):
    stored = read_scores()
    spec, origin = shipped_benchmark()
    protocols = [protocol for protocol in spec.protocols if protocol.name == task]
    models = [contestants()[name] for name in stored.index.models]
    plan, _ = pipeline.plan_with_scores(
        spec.model_copy(update={"protocols": protocols, "models": models}), origin
    )
    assert not differences(tasks_of(plan), stored.index.tasks), REMEDY

    fold = plan.fits[0].fold.name
    plan = replace(plan, fits=[fit for fit in plan.fits if fit.fold.name == fold])
    now = fit_entrants(plan, refits_baseline=True)[1].folds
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
    table = markdown(leaderboard(Leaderboard(read_scores()).boards))
    assert table in page.read_text("utf-8"), REMEDY
