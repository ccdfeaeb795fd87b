# MOVED
# ruff: noqa
from evalkit.report.output import PAGE as PAGE
from evalkit.report.output import check_report_destination as check_report_destination
