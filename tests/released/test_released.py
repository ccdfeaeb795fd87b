"""Every name that the docs of 0.2.0 show is still offered."""

import json

import pytest
from released import record

RELEASED = json.loads((record.HERE / "interface.json").read_text("utf-8"))


def withdrawn(released, offered):
    """Each released name that is not offered now, with the place that had it."""
    lost = [place for place in released if place not in offered]
    for place in released.keys() & offered.keys():
        lost += [f"{place}: {name}" for name in released[place] if name not in offered[place]]
    return lost


def test_a_withdrawn_name_is_noticed():
    released = {"run": ["--jobs", "--out"], "ui": []}
    assert withdrawn(released, {"run": ["--out", "--new"]}) == ["ui", "run: --jobs"]


@pytest.mark.parametrize(
    ("part", "describe"),
    [
        ("commands", record.commands),
        ("spec keys", record.spec_keys),
        ("python", record.python_names),
        ("names", record.listings),
        ("model parameters", record.model_parameters),
    ],
)
def test_nothing_is_withdrawn(part, describe):
    assert withdrawn(RELEASED[part], describe()) == []


def test_tables_keep_their_columns(tmp_path):
    assert withdrawn(RELEASED["columns"], record.output_columns(tmp_path)) == []
