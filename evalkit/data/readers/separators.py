# MOVED
# ruff: noqa
from evalkit.data.readers.files import SEPARATORS as SEPARATORS
from evalkit.data.readers.files import split_line as split_line
