# MOVED
# ruff: noqa
from evalkit.spec.loader import shipped_specs as shipped_specs
