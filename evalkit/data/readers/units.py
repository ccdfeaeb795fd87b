# MOVED
# ruff: noqa
from evalkit.data.readers.quantities import Unit as Unit
from evalkit.data.readers.quantities import parse_unit as parse_unit
from evalkit.data.readers.quantities import is_time_unit as is_time_unit
from evalkit.data.readers.titles import split_title as split_title
from evalkit.data.readers.titles import title_key as squeezed
