# MOVED
# ruff: noqa
from evalkit.data.readers.columns import time_candidates as possible_times
