# MOVED
# ruff: noqa
from evalkit.data.readers.quantities import MISSING as MISSING
from evalkit.data.readers.quantities import AmbiguousNumber as AmbiguousNumber
from evalkit.data.readers.quantities import decimal_mark as decimal_mark
from evalkit.data.readers.quantities import is_ambiguous as is_ambiguous
from evalkit.data.readers.quantities import plain_numbers as plain_numbers
from evalkit.data.readers.quantities import read_number as read_number
from evalkit.data.readers.quantities import split_unit as split_unit
from evalkit.data.readers.quantities import to_number as to_number
