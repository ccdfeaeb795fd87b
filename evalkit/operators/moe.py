# MOVED
# ruff: noqa
from evalkit.operators.matmul import active_experts as active_experts
