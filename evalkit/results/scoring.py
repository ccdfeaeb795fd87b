# ruff: noqa
from evalkit.results import metrics


def score_run(plan, outcomes, scores):  # TEMPORARY
    return metrics.score_run(plan, scores)
