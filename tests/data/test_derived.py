"""`derive`: arithmetic on columns, which cannot launder the time."""

import numpy as np
import pytest
from helpers import run_bare, small_table

import evalkit
from evalkit import InputError
from evalkit.data.load import load_measurements
from evalkit.pipeline import prepare
from evalkit.spec.schema import DataSpec


def derived(formulas, table=None, **keys):
    source = small_table() if table is None else table
    return load_measurements(DataSpec(source=[source], derive=formulas, **keys))


def test_formulas_use_columns_specifications_and_each_other():
    formulas = {
        "intensity": "flops / bytes",
        "balance": "max(intensity, 2) ** 2 - log2(`bandwidth_gb_s` / 5)",
    }
    rows = derived(formulas).frame.query("gpu == 'T4'").groupby("kernel")[list(formulas)].first()
    assert rows.loc["add"].tolist() == pytest.approx([1 / 12, 4 - 6])
    assert rows.loc["poly"].tolist() == pytest.approx([200 / 12, (200 / 12) ** 2 - 6])


def test_a_column_takes_the_strictest_role_of_its_inputs():
    table = small_table().assign(warp_instructions=lambda rows: rows["flops"] / 32)
    formulas = {
        "a": "flops / 2",
        "b": "a + warp_instructions",
        "c": "log(time_s)",
        "d": "b + 0 * c",
    }
    roles = derived(formulas, table, roles={"d": "static"}).roles
    assert [roles[name] for name in formulas] == ["static", "counter", "timing", "timing"]


def test_a_column_derived_from_the_time_reaches_no_model(tmp_path):
    class Looks(evalkit.Model):
        def fit(self, X, y):
            self.seen_ = set(X)
            return self

        def predict(self, X):
            seen = self.seen_ | set(X)
            return np.full(len(X), 1 + ("intensity" in seen) + 10 * ("x" in seen))

    data = {
        "source": small_table(),
        "derive": {"x": "flops / time_s", "intensity": "flops / bytes"},
    }
    spec = {"data": data, "protocols": "leave-one-gpu-out", "models": [Looks]}
    assert set(run_bare(spec, tmp_path / "run", jobs=1).predictions["predicted_s"]) == {2}
    with pytest.raises(InputError, match="`x` is the measured time in disguise"):
        prepare(spec | {"models": [{"model": "linear", "features": ["x"]}]})


def test_the_guard_sees_a_time_that_two_columns_hid_between_them():
    table = small_table()
    table["time_s"] *= np.random.default_rng(0).uniform(1, 3, len(table))
    table["offset"] = np.random.default_rng(1).uniform(1, 9, len(table))
    table["shifted"] = table["offset"] + table["time_s"]
    with pytest.raises(InputError, match="`x` is the measured time in disguise"):
        derived({"x": "shifted - offset"}, table, roles={"offset": "static", "shifted": "static"})


@pytest.mark.parametrize(
    "formula",
    [
        "open('made', 'w')",
        "__import__('pathlib').Path('made').touch()",
        "flops.sum()",
        "flops if bytes else 1",
        "flops > 2",
        "flops[0]",
        "'text'",
        "flops /",
    ],
)
def test_what_is_not_arithmetic_is_refused_unexecuted(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="is not arithmetic"):
        derived({"x": formula})
    assert not list(tmp_path.iterdir())


def test_a_division_by_zero_is_a_gap_and_is_said():
    data = derived({"x": "1 / (problem_size - 65536)"})
    assert data.frame["x"].isna().sum() == 9
    assert "derived-gaps" in [finding.kind for finding in data.findings]
