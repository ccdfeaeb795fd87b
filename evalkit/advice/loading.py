# MOVED
# ruff: noqa
from evalkit.advice.load_dataset import load_dataset as load_dataset
