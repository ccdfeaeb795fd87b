"""Specs from Python, and their errors."""

import numpy as np
import pytest
from helpers import small_table

from evalkit import InputError
from evalkit.spec.loader import read_spec


def test_short_forms_mean_the_long_ones():
    short = {"data": "t.csv", "protocols": "random-rows", "models": "svr", "seeds": np.int64(3)}
    long = {
        "data": {"source": ["t.csv"]},
        "protocols": [{"split": "random-rows"}],
        "models": [{"model": "svr"}],
        "seeds": [3],
    }
    assert read_spec(short)[0] == read_spec(long)[0]


def test_a_dataframe_is_known_by_its_content_as_it_was_given():
    def source_of(table):
        return read_spec({"data": table, "protocols": "random-rows"})[0].data.source[0]

    table = small_table()
    before = source_of(table)
    assert before == source_of(small_table())
    table.loc[0, "time_s"] *= 2
    assert before != source_of(table)
    assert before.frame.equals(small_table())


def test_an_error_in_a_mapping_gives_the_path_to_it():
    models = ["svr", {"model": "linear", "featurs": ["flops"]}]
    with pytest.raises(InputError, match=r'at models\.1\.featurs: .* Did you mean "features"'):
        read_spec({"protocols": "random-rows", "models": models})
