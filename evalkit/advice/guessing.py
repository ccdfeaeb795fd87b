# MOVED
# ruff: noqa
from evalkit.advice.guesses import Guesses as Guesses
from evalkit.advice.guesses import guess_data_spec as guessed_data
