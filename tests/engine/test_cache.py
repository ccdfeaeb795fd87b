"""A stale result is a wrong number: the cache must miss after any change that could matter."""

import os
import shutil
from pathlib import Path

import pytest
from helpers import BARE, run_bare, small_table, uncached_models, write

import evalkit
from evalkit.engine.cache import load_cached
from evalkit.pipeline import prepare

SPEC = """
data: {source: timings.csv, gpus: gpus.csv}
protocols: [leave-one-gpu-out]
models: [roofline, {model: svr, params: {C: 1}}, mine.py:Mine]
"""
MINE = """
from pathlib import Path
import helper_of_mine

class Mine:
    def fit(self, X, y):
        self.scale = float(Path(__file__).with_name("scale.txt").read_text())
    def predict(self, X):
        return X["bytes"] * 1e-11 * self.scale + helper_of_mine.FLOOR
"""


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    small_table().to_csv(folder / "timings.csv", index=False)
    files = {
        "spec.yaml": SPEC,
        "mine.py": MINE,
        "helper_of_mine.py": "FLOOR = 1e-6",
        "scale.txt": "1",
    }
    for name, text in (files | {"gpus.csv": "gpu,bandwidth_gb_s\nT4,320\n"}).items():
        write(folder / name, text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALKIT_CACHE_DIR", str(folder / "cache"))
        assert not run_bare(folder / "spec.yaml", folder / "run").failed
        yield folder


@pytest.mark.parametrize(
    ("file", "old", "new", "refitted"),
    [
        ("spec.yaml", "[roofline,", "[constant, roofline,", {"constant"}),
        ("spec.yaml", "model: svr", "name: renamed, model: svr", set()),
        ("spec.yaml", "C: 1", "C: 2", {"svr"}),
        ("spec.yaml", "protocols:", "seeds: [1]\nprotocols:", {"roofline", "svr", "Mine"}),
        (
            "spec.yaml",
            "[leave-one-gpu-out]",
            "{split: leave-one-gpu-out, calibration: 1}",
            {"roofline", "svr", "Mine"},
        ),
        ("timings.csv", "e-06", "e-05", {"roofline", "svr", "Mine"}),
        ("gpus.csv", "320", "300", {"roofline", "svr", "Mine"}),
        ("mine.py", "1e-11", "2e-11", {"Mine"}),
        ("helper_of_mine.py", "1e-6", "2e-6", {"Mine"}),
        ("scale.txt", "1", "2", {"Mine"}),
    ],
)
def test_only_what_changed_is_fitted_again(fitted, file, old, new, refitted):
    before = (fitted / file).read_text()
    assert old in before
    assert uncached_models(fitted / "spec.yaml") == set()
    try:
        (fitted / file).write_text(before.replace(old, new, 1))
        assert uncached_models(fitted / "spec.yaml") == refitted
    finally:
        (fitted / file).write_text(before)


def test_an_edit_to_a_built_in_models_helper_misses(cli, tmp_path, monkeypatch):
    copy = tmp_path / "copy" / "evalkit"
    shutil.copytree(Path(evalkit.__file__).parent, copy)
    small_table().to_csv(tmp_path / "timings.csv", index=False)
    write(
        tmp_path / "spec.yaml",
        "data: timings.csv\nprotocols: leave-one-gpu-out\nmodels: [bandwidth-scaling, constant]",
    )
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path / "cache"))
    run_bare(tmp_path / "spec.yaml", tmp_path / "before")
    env = {"PYTHONPATH": str(copy.parent)}
    helper = copy / "models/source_gpu.py"
    helper.write_text(helper.read_text().replace("time_s=np.asarray", "time_s=9 * np.asarray"))
    assert "3 cached, 3 to run" in cli("run", "spec.yaml", "--out", "after", *BARE, env=env).stderr
    before, after = (
        evalkit.load_run(tmp_path / name).summary.set_index("model")["mape"]
        for name in ("before", "after")
    )
    assert after["bandwidth-scaling"] > before["bandwidth-scaling"]


def test_the_ranking_score_refits_only_models_that_tune(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path / "cache"))
    tuned = {"model": "svr", "tune": {"C": [1, 2]}}
    spec = {"data": small_table(), "protocols": "leave-one-gpu-out", "models": ["roofline", tuned]}
    run_bare(spec, tmp_path / "run")
    assert uncached_models(spec | {"rank_by": "fit_s"}) == set()  # which tunes by log error too
    assert uncached_models(spec | {"rank_by": "within_10"}) == {"svr"}


def test_damaged_entries_are_fitted_again(fitted):
    expected = evalkit.load_run(fitted / "run").predictions
    cut, flipped, swapped, other = sorted((fitted / "cache" / "fits").rglob("*.zip"))[:4]
    os.truncate(cut, 100)
    content = bytearray(flipped.read_bytes())
    content[content.index(b'"fit_s": ') + 9] ^= 1  # still a digit
    flipped.write_bytes(content)
    shutil.copyfile(other, swapped)
    assert load_cached(prepare(fitted / "spec.yaml")) == 9 - 3
    assert run_bare(fitted / "spec.yaml", fitted / "again").predictions.equals(expected)


def test_dry_run_bypass_and_clear(fitted, quick_cli, tmp_path, monkeypatch):
    shutil.copytree(fitted / "cache", tmp_path / "cache")
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path / "cache"))
    # From another folder, only the model that read a file might find another by that name.
    planned = quick_cli("run", fitted / "spec.yaml", "--dry-run").stdout
    assert "9 fits: 6 cached, 3 to run" in planned
    assert not (tmp_path / "runs").exists()
    assert (
        "0 cached, 9 to run" in quick_cli("run", fitted / "spec.yaml", "--no-cache", *BARE).stderr
    )
    assert quick_cli("cache", "clear").returncode == 0
    assert "0 cached, 9 to run" in quick_cli("run", fitted / "spec.yaml", "--dry-run").stdout


def test_clearing_removes_only_what_evalkit_wrote(fitted, mirror, quick_cli, tmp_path, monkeypatch):
    cache = shutil.copytree(fitted / "cache", tmp_path / "cache")
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(cache))
    evalkit.load_dataset("amaris2016-published")
    assert {path.name for path in cache.iterdir()} == {"fits", "datasets", "downloads"}
    names = ["datasets/mine.parquet", "downloads/paper.pdf", f"fits/00/{'0' * 62}.zip"]
    for name in names:
        (cache / name).parent.mkdir(exist_ok=True)
        write(cache / name, "mine")

    done = quick_cli("cache", "clear", "--downloads")
    assert done.stdout.count("Left 1 file") == 3
    left = [path.relative_to(cache).as_posix() for path in cache.rglob("*") if path.is_file()]
    assert sorted(left) == names
