# MOVED
# ruff: noqa
from evalkit.prediction.forecast import predict as predict
