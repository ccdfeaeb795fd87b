# MOVED
# ruff: noqa
from evalkit.prediction.steps import forecast_steps as forecast_steps
from evalkit.prediction.steps import per_rank as per_rank
