"""Handing the ``rank_by`` score to the models that tune, which may not import ``results``."""

from evalkit.models.wrappers.tuned import MAPE, Objective
from evalkit.results.scores import SCORES, Score


def objective_of(score: Score) -> Objective:
    """What ``tune`` goes by in a run that ranks by ``score``.

    The times to fit and predict say nothing about predictions, so log error stands in for them.
    """
    if score.function is None:
        score = SCORES["log_error"]
    if score.name == MAPE.name:
        return MAPE
    return Objective(score.name, score.of, score.best == "highest", score.pooled)
