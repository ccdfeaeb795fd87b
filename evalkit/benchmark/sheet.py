# MOVED
# ruff: noqa
from evalkit.benchmark.contestants import BASELINE as BASELINE
from evalkit.benchmark.fold_scores import FOLD as FOLD
from evalkit.benchmark.fold_scores import read_scores as read_sheet
from evalkit.benchmark.tasks import differences as differences
