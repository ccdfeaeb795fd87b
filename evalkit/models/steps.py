# MOVED
# ruff: noqa
from evalkit.models.whole_steps import for_steps as for_steps
