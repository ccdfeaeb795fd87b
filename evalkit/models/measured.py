# MOVED
# ruff: noqa
from evalkit.models.source_gpu import FromMeasured as FromMeasured
