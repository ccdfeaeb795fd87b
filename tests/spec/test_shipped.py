"""The specs that come with evalkit."""

import pytest

from evalkit.spec.loader import read_spec

REPRODUCTIONS = (
    *("amaris2016", "amaris2016-published", "karami2015", "madougou2014", "poppl2015"),
    *("poppl2015-opencl", "salaria2019", "state-of-the-art", "neusight-steps", "llm-steps"),
)


def data_of(spec):
    return [protocol.data or spec.data for protocol in spec.protocols]


@pytest.mark.parametrize("name", REPRODUCTIONS)
def test_a_reproduction_keeps_every_row_and_ranks_by_its_papers_score(name):
    spec, _ = read_spec(name)
    assert spec.rank_by in ("mape", "mape_pooled", "median_ape")
    assert all(data.drop == [] for data in data_of(spec))


def test_any_other_spec_ranks_by_log_error_without_the_bad_rows():
    spec, _ = read_spec("quickstart")
    assert spec.rank_by == "log_error"
    assert all(data.drop == ["spikes", "impossible"] for data in data_of(spec))
