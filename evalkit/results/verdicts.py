# MOVED
# ruff: noqa
from evalkit.results.leaderboard import CLOSE as CLOSE
from evalkit.results.leaderboard import COMPARISON_COLUMNS as COMPARISON_COLUMNS
from evalkit.results.leaderboard import ranked as ranked
from evalkit.results.leaderboard import standings as standings
