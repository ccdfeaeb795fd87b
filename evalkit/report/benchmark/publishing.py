# MOVED
# ruff: noqa
from evalkit.report.output import write_benchmark_report as write_benchmark_report
