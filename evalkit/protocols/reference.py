# MOVED
# ruff: noqa
from evalkit.protocols.views import REFERENCE_COLUMNS as REFERENCE_COLUMNS
from evalkit.protocols.views import nearest_rows as nearest_rows
