"""`load_dataset` on a user's own measurements."""

import pytest
from helpers import small_table

import evalkit
from evalkit.pipeline import prepare


def test_a_file_loads_as_a_run_would_read_it_and_keeps_its_roles(tmp_path):
    small_table().rename(columns={"problem_size": "rows"}).to_csv(tmp_path / "t.csv", index=False)
    table = evalkit.load_dataset(tmp_path / "t.csv", where={"kernel": {"not": ["exp"]}})
    assert len(table) == 24
    assert set(table.query("gpu == 'T4'")["bandwidth_gb_s"]) == {320}
    (data,) = prepare({"data": table, "protocols": "random-rows", "models": "linear"}).data
    assert data.roles["rows"] == "static"


def test_a_misspelt_key_is_refused():
    with pytest.raises(evalkit.InputError, match='Did you mean "where"'):
        evalkit.load_dataset(small_table(), were={"gpu": "T4"})
