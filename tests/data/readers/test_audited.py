"""Columns that are read without error, and that the audit must then catch."""

from pathlib import Path

import pytest
from helpers import small_table

from evalkit import InputError

DATA_CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize("title", ["iterations", "tiles"])
def test_a_spec_that_shows_such_a_count_is_refused_whatever_its_name(loaded, title):
    text = (DATA_CASES / "iterations_leak.csv").read_text().replace("iterations", title)
    with pytest.raises(InputError, match=f"`{title}` is the measured time in disguise"):
        loaded(text, roles={title: "static"})


@pytest.mark.parametrize(("column", "value"), [("l2_hit_rate", 90), ("clock_mhz", 1.41e9)])
def test_a_value_in_another_unit_is_warned_of(loaded, column, value):
    said = loaded(small_table().assign(**{column: value}).to_csv(index=False)).said
    assert f"`{column}` is outside" in said["out-of-range"]
