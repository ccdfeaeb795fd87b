# MOVED
# ruff: noqa
from evalkit.operators.attention import mla_as_attention as as_attention
