# MOVED
# ruff: noqa
from evalkit.results.scores import tuning_score as objective_of
