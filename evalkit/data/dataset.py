# MOVED
# ruff: noqa
from evalkit.data.datasets import Dataset as Dataset
