# MOVED
# ruff: noqa
from evalkit.data.checks.leakage import find_leaks as find_leaks
from evalkit.data.checks.leakage import Leak as Leak
