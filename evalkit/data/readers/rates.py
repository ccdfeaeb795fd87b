# MOVED
# ruff: noqa
from evalkit.data.readers.titles import is_rate_title as names_rate
