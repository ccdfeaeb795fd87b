"""`where` and `drop`."""

import pytest
from helpers import small_table, write

from evalkit import InputError
from evalkit.data.load import load_measurements
from evalkit.spec.loader import read_spec
from evalkit.spec.schema import DataSpec


def selected(table=None, **keys):
    return load_measurements(DataSpec(source=[small_table() if table is None else table], **keys))


def findings(data, kind):
    return [finding for finding in data.findings if finding.kind == kind]


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ({"problem_size": {"min": 2**19, "max": 2**22}}, "problem_size in [2**19, 2**22]"),
        ({"gpu": {"not": ["Tesla T4"]}}, "gpu != 'T4'"),
        (
            {"bandwidth_gb_s": {"min": 1000}, "kernel": "add"},
            "gpu == 'H100 SXM' and kernel == 'add'",
        ),
    ],
)
def test_ranges_include_their_ends_and_not_leaves_out(where, query):
    data = selected(where=where)
    assert sorted(data.frame["time_s"]) == sorted(small_table().query(query)["time_s"])
    assert not findings(data, "selected-by-time")


def test_selecting_by_time_is_allowed_and_said():
    data = selected(where={"time_s": {"min": 1e-5}})
    (finding,) = findings(data, "selected-by-time")
    assert len(data.frame) == (small_table()["time_s"] >= 1e-5).sum()
    assert finding.fields["rows"] == 36 - len(data.frame) > 0


def test_names_are_text(tmp_path):
    rows = ["001,1.1,T4,1", "001,1.10,T4,2", "1,1.1,T4,3"]
    write(tmp_path / "t.csv", "\n".join(["kernel,config,gpu,time_ms", *rows]))
    text = "data: {source: t.csv, where: {kernel: 001}}\nprotocols: random-rows\nmodels: linear"
    spec, _ = read_spec(write(tmp_path / "s.yaml", text))
    frame = load_measurements(spec.data, tmp_path).frame
    assert frame[["kernel", "config", "time_s"]].to_numpy().tolist() == [
        ["001", "1.1", 1e-3],
        ["001", "1.10", 2e-3],
    ]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"kernel": {"min": 1}}, "is text, so it has no range"),
        ({"kernel": {"not": ["ad"]}}, 'Did you mean "add"'),
        ({"flops": {"max": 0}}, "no row meets"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(where, message):
    with pytest.raises(InputError, match=message):
        selected(where=where)


def test_drop_leaves_out_an_impossible_time_and_counts_it():
    table = small_table()
    table.loc[3, "time_s"] /= 100
    data = selected(table, drop=["impossible"])
    assert sorted(data.frame["time_s"]) == sorted(table["time_s"].drop(3))
    assert findings(data, "dropped")[0].fields["rows"] == 1
