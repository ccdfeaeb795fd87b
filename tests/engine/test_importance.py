"""Permutation importance, for any model, on held-out rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_bare, small_table

from evalkit.engine.importance import permutation_importance
from evalkit.results.scores import SCORES


@pytest.mark.parametrize(("score", "unshuffled"), [("mape", 0), ("within_25", 1)])
def test_it_is_how_much_the_score_worsens(score, unshuffled):
    rows = pd.DataFrame({"used": np.tile([1.0, 2.0], 2000), "idle": np.arange(4000), "same": 3})
    table = permutation_importance(
        lambda shown: pd.DataFrame({"predicted_s": shown["used"]}),
        rows,
        rows["used"].to_numpy(),
        SCORES[score],
        seed=0,
    )
    # Shuffled, half the rows are right, a quarter 100% too long, and a quarter 50% too short.
    shuffled = {"mape": 37.5, "within_25": 0.5}[score]
    assert table["feature"].tolist() == ["used", "idle"]
    assert table["increase"].tolist() == pytest.approx([abs(shuffled - unshuffled), 0], rel=0.05)


def test_a_run_gives_it_on_request(tmp_path):
    asked = {"model": "linear", "features": ["bytes"], "importance": True}
    spec = {"data": small_table(), "protocols": "leave-one-gpu-out", "models": [asked, "constant"]}
    run = run_bare(spec, tmp_path / "run", jobs=1)
    table = run.model_tables("leave-one-gpu-out", "linear")["permutation_importance"]
    assert set(table["fold"]) == {"T4", "L4", "H100 SXM"}
    assert set(table.loc[table["increase"] != 0, "feature"]) == {"bytes"}
    assert "time_s" not in set(table["feature"])
    assert run.model_tables("leave-one-gpu-out", "constant") == {}
