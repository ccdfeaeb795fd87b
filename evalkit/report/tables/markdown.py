# MOVED
# ruff: noqa
from evalkit.report.tables.table import markdown as markdown
