"""Searches break near ties by order, so that rounding errors cannot decide them."""

import numpy as np
import pandas as pd
import pytest

from evalkit.models.learned.eiger import select_forward
from evalkit.models.learned.stargazer import select_stepwise
from evalkit.models.ties import first_lowest


@pytest.mark.parametrize(
    ("losses", "position"),
    [
        ([3, 1 + 1e-9, 1], 1),
        ([3, 1 + 1e-4, 1], 2),
        ([-5 + 1e-9, -5, 0], 0),
        ([np.nan, 2, 2], 1),
        ([np.inf, np.inf], 0),
        ([0, -np.inf], 1),
    ],
)
def test_the_first_candidate_within_a_millionth_of_the_best_wins(losses, position):
    assert first_lowest(losses) == position


@pytest.mark.parametrize("seed", range(5))
def test_stargazer_takes_the_first_of_two_columns_that_fit_equally_well(seed):
    random = np.random.default_rng(seed)
    sizes = np.repeat([1.0, 2, 4, 8, 16], 4)
    times = sizes * random.lognormal(0, 0.1, 20)
    rows = pd.DataFrame({"problem_size": sizes, "blocks": sizes})
    rows["blocks"] *= 1 + random.normal(0, 1e-9, 20)
    bases = [rows[[name]].to_numpy() for name in ("problem_size", "blocks")]
    assert select_stepwise(bases, times, alpha=0, beta=0)[0] == (0,)


@pytest.mark.parametrize("seed", range(5))
def test_eiger_takes_the_first_of_two_terms_that_fit_equally_well(seed):
    random = np.random.default_rng(seed)
    values = random.uniform(1, 9, 30)
    terms = {"first": values, "twin": values * (1 + random.normal(0, 1e-9, 30))}
    assert select_forward(terms, values + random.normal(0, 1, 30), 0.01).terms == ["first"]
