"""Writing a report again: an unchanged one is left alone, and nothing of the user's is lost."""

import hashlib
import json
import os
import shutil

import pytest
from helpers import run_bare, small_table, write
from report.inspecting import QUICK, contents

import evalkit
from evalkit.report import write_report


@pytest.fixture(scope="module")
def first_report(small, tmp_path_factory):
    return write_report(small, tmp_path_factory.mktemp("first"), **QUICK).parent


@pytest.fixture
def folder(first_report, tmp_path):
    return shutil.copytree(first_report, tmp_path / "report")


def test_an_unchanged_report_is_left_alone_and_an_option_rewrites_it(small, folder, monkeypatch):
    before = contents(folder)
    with monkeypatch.context() as patch:
        patch.setattr("evalkit.report.render.save_figures", None)
        write_report(small, folder, **QUICK)
    write_report(small, folder, **QUICK, labels={"linear": "OLS"})
    after = contents(folder)
    assert after["figures/leaderboard.png"] != before["figures/leaderboard.png"]
    assert after["figures/leaderboard.csv"] == before["figures/leaderboard.csv"]


def test_a_report_of_an_earlier_release_is_replaced_but_not_its_edited_files(small, tmp_path):
    files = {"report.html": "old page", "figures/cost.png": "old", "tables/by.md": "old"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write(tmp_path / name, text)
    hashes = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
    stamp = {"runs": [small.info["id"]], "options": {"aggregate_only": False}, "code": "0"}
    write(tmp_path / "report.json", json.dumps({"figures": [], "stamp": stamp, "files": hashes}))
    edited = write(tmp_path / "tables/by.md", "my words")
    assert "Findings" in write_report(small, tmp_path, **QUICK).read_text("utf-8")
    assert not (tmp_path / "figures/cost.png").exists() and edited.read_text() == "my words"


def test_its_own_old_files_go_a_lost_one_returns_and_the_users_stay(small, folder):
    mine = write(folder / "figures/mine.png", "mine")
    (folder / "tables/leaderboard.csv").unlink()
    write_report(small, folder, **QUICK)
    assert (folder / "tables/leaderboard.csv").is_file()
    edited = write(folder / "figures/leaderboard.csv", "retouched")
    write_report(small, folder, **QUICK | {"figures": "families"})
    assert sorted(folder.glob("figures/*.png")) == [folder / "figures/families.png", mine]
    assert edited.read_text() == "retouched"


@pytest.mark.parametrize("name", ["figures/leaderboard.png", "report.html"])
def test_an_edited_file_is_refused_and_nothing_changes(small, folder, name):
    write(folder / name, "my words")
    before = contents(folder)
    with pytest.raises(evalkit.InputError, match=f"{name}: has been changed since"):
        write_report(small, folder, **QUICK)
    assert contents(folder) == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_read_only_file_is_refused(small, folder):
    (folder / "tables/paper.tex").chmod(0o444)
    before = contents(folder)
    with pytest.raises(evalkit.InputError, match=r"paper\.tex: is read-only"):
        write_report(small, folder, **QUICK, labels={"linear": "OLS"})
    assert contents(folder) == before


def test_someone_elses_file_is_not_overwritten(small, tmp_path):
    write(tmp_path / "report.html", "my thesis")
    with pytest.raises(evalkit.InputError, match="would be overwritten"):
        write_report(small, tmp_path, **QUICK)
    assert contents(tmp_path) == {"report.html": b"my thesis"}


def test_a_run_stops_at_an_edited_report_before_it_replaces_any_result(opencl, tmp_path):
    folder = shutil.copytree(opencl.path, tmp_path / "run")
    write(folder / "tables/paper.tex", "my words")
    before = contents(folder)
    spec = {"data": small_table(), "protocols": "leave-one-gpu-out", "models": "constant"}
    with pytest.raises(evalkit.InputError, match=r"paper\.tex: has been changed.*`--out`"):
        run_bare(spec, folder, jobs=1, report=True)
    assert contents(folder) == before


def test_another_runs_report_is_not_replaced(small, learning):
    with pytest.raises(evalkit.InputError, match="holds another run"):
        write_report(small, learning.path, **QUICK)
