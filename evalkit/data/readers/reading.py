# MOVED
# ruff: noqa
from evalkit.data.readers.sheet import read_table as read_table
from evalkit.data.readers.sheet import to_numbers as to_numbers
