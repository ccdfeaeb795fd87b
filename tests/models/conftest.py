"""Fitting models on a spec's folds in the test's own process, which spares starting workers."""

from pathlib import Path

import pytest
from helpers import protocol

from evalkit.data.load import load_measurements
from evalkit.engine.fit import fit_and_predict
from evalkit.models.entry import entries_of
from evalkit.protocols.folds import make_folds
from evalkit.protocols.views import make_view
from evalkit.results.scores import SCORES
from evalkit.spec.schema import DataSpec, ModelSpec


@pytest.fixture(scope="session")
def fit_folds():
    """Yields each fold's held-out rows, with any predictions joined, and the fit's outcome."""

    def fit(source, entry, split="leave-one-gpu-out", **keys):
        data = load_measurements(DataSpec(source=[source], drop=[]), audited=False)
        chosen = protocol(split, name="test", **keys)
        (built,) = entries_of(ModelSpec(**entry), Path(), SCORES["log_error"])
        for fold in make_folds(data.frame, data.roles, chosen, 0):
            outcome = fit_and_predict(built, make_view(data.frame, data.roles, chosen, fold, 0))
            rows = data.frame.take(fold.scored.positions).reset_index(drop=True)
            yield rows if outcome.values is None else rows.join(outcome.values), outcome

    return fit
