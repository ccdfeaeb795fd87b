# MOVED
# ruff: noqa
from evalkit.prediction.workloads import make_request as request_for
