# MOVED
# ruff: noqa
from evalkit.advice.roles import holds_precisions as holds_precisions
from evalkit.advice.roles import looks_measured as looks_measured
from evalkit.data.readers.titles import is_bookkeeping as is_bookkeeping
