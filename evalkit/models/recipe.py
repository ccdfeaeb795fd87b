# MOVED
# ruff: noqa
from evalkit.models.entry import ModelEntry as Recipe
from evalkit.models.entry import entries_of as recipes_of
