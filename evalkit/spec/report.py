# MOVED
# ruff: noqa
from evalkit.spec.schema import COLUMN_INCHES as COLUMN_INCHES
from evalkit.spec.schema import ReportSpec as ReportSpec
