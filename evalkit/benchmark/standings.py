# MOVED
# ruff: noqa
from evalkit.benchmark.leaderboard import Leaderboard as Standings
