# MOVED
# ruff: noqa
from evalkit.data.checks.outliers import spike_ratios as spike_ratios
from evalkit.data.checks.outliers import isolated_spike_ratios as isolated_spike_ratios
