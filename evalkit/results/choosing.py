# MOVED
# ruff: noqa
from evalkit.results.regret import regret as regret
