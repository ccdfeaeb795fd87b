# MOVED
# ruff: noqa
from evalkit.prediction.forecast import forecast as forecast
