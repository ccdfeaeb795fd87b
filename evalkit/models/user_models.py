# MOVED
# ruff: noqa
from evalkit.models.entry import class_of as class_of
