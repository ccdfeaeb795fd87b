# MOVED
# ruff: noqa
from evalkit.prediction.fit import fit as fit
