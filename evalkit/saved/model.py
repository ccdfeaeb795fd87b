# MOVED
# ruff: noqa
from evalkit.prediction.model import FittedModel as FittedModel
from evalkit.prediction.model import load_model as load_model
