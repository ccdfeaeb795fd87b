# MOVED
# ruff: noqa
from evalkit.operators.operator import ELEMENT_BYTES as ELEMENT_BYTES
