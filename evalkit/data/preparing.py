# MOVED
# ruff: noqa
from evalkit.data.load import is_measured as is_measured
from evalkit.data.load import prepare_rows as prepare_rows
from evalkit.data.load import applicable_spec as _as_far_as_it_applies
