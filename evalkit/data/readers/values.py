# MOVED
# ruff: noqa
from evalkit.data.readers.user_table import UNFILLED as UNFILLED
