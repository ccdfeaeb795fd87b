"""However a model comes by a number, a change to it is never answered with the old fit.

Each model here predicts the number that it read, so a stale fit shows as that number.
"""

import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import run_bare, small_table, spec_for, write

import evalkit
from evalkit._support.events import Listener, listening

READERS = """
import subprocess, sys, zipfile
from pathlib import Path
import numpy as np

HERE = Path(__file__).parent

class Says:
    def fit(self, X, y):
        self.number = float(self.read())
    def predict(self, X):
        return np.full(len(X), self.number)

class Zip(Says):
    def read(self):
        return zipfile.ZipFile(HERE / "n.zip").read("n")

class Memmap(Says):
    def read(self):
        return np.load(HERE / "n.npy", mmap_mode="r")[0]

class Relative(Says):
    def read(self):
        return Path("n.txt").read_text()

class Child(Says):
    def read(self):
        code = "import sys; print(open(sys.argv[1]).read())"
        return subprocess.check_output([sys.executable, "-S", "-c", code, HERE / "n.txt"])

class AtImport(Says):
    def read(self):
        import remembers
        return remembers.NUMBER
"""
PARQUET = """
import pandas as pd
from readers import HERE, Says

class Parquet(Says):
    def read(self):
        return pd.read_parquet(HERE / "n.parquet")["n"][0]

class Declared(Parquet):
    def files(self):
        return [HERE / "n.parquet"]
"""
REMEMBERS = "import pathlib\nNUMBER = pathlib.Path(__file__).with_name('n.txt').read_text()"
WITH_COSTS = """
import costs

class Mine:
    def fit(self, X, y):
        pass
    def predict(self, X):
        return [costs.TIME_S] * len(X)
"""
# Every fit but the first waits for the edit, so the run spans both versions.
SPANS_AN_EDIT = """
import os, time
from pathlib import Path

HERE = Path(__file__).parent

class Mine:
    def files(self):
        return [HERE / "n.txt"]
    def fit(self, X, y):
        self.number = 1 * float((HERE / "n.txt").read_text())
        while os.path.exists(HERE / "started") and not os.path.exists(HERE / "edited"):
            time.sleep(0.01)
        (HERE / "started").touch()
    def predict(self, X):
        return [self.number] * len(X)
"""
ONE_FOLD = [{"split": "leave-one-gpu-out", "folds": ["T4"]}]


class Heard(Listener):
    def __init__(self):
        self.text = ""

    def say(self, message, level="notice"):
        self.text += f"{message}\n"


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Run these models, and give each one's predictions and what the terminal would show."""
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    small_table().to_csv(tmp_path / "t.csv", index=False)

    def run(models, protocols=ONE_FOLD, heard=None):
        heard = heard or Heard()
        with listening(heard):
            run = run_bare(
                spec_for(tmp_path / "t.csv", models, protocols), tmp_path / "run", jobs=1
            )
        assert not run.failed, run.summary["reason"].tolist()
        by_model = run.predictions.groupby("model", observed=True)["predicted_s"]
        return {name: set(times) for name, times in by_model}, heard.text

    return run


def write_number(folder, number):
    with zipfile.ZipFile(folder / "n.zip", "w") as archive:
        archive.writestr("n", str(number))
    np.save(folder / "n.npy", [number])
    pd.DataFrame({"n": [number]}).to_parquet(folder / "n.parquet")
    write(folder / "n.txt", str(number))


def test_a_changed_file_is_read_again_in_whatever_way_it_was_read(predict, tmp_path, monkeypatch):
    readers = write(tmp_path / "readers.py", READERS)
    parquet = write(tmp_path / "parquet_readers.py", PARQUET)
    write(tmp_path / "remembers.py", REMEMBERS)
    models = [f"{readers}:{name}" for name in ("Zip", "Memmap", "Relative", "Child", "AtImport")]
    models += [f"{parquet}:Parquet", f"{parquet}:Declared"]

    write_number(tmp_path, 1)
    times, said = predict(models)
    assert list(times.values()) == [{1}] * 7
    assert "Child is not cached, as it starts another process" in said
    assert "Parquet is not cached, as it uses `read_parquet`" in said
    assert "5 cached, 2 to run" in predict(models)[1]

    write_number(tmp_path, 2)
    assert list(predict(models)[0].values()) == [{2}] * 7

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    write("n.txt", "3")
    assert predict([f"{readers}:Relative"])[0] == {"Relative": {3}}


def test_two_folders_keep_their_modules_apart(predict, tmp_path):
    models = []
    for name, time_s in (("a", 1), ("b", 2)):
        (tmp_path / name).mkdir()
        write(tmp_path / name / "costs.py", f"TIME_S = {time_s}")
        models.append(
            {"name": name, "model": f"{write(tmp_path / name / 'm.py', WITH_COSTS)}:Mine"}
        )
    assert predict(models)[0] == {"a": {1}, "b": {2}}
    times, said = predict(models[1:])
    assert times == {"b": {2}}
    assert "1 cached" in said


class Editor(Heard):
    """Rewrites a file as soon as the first fit is in, as a user might during a long run."""

    def __init__(self, path, content):
        super().__init__()
        self.path = path
        self.content = content

    def progress(self, task, done, total, detail=""):
        if detail == "1/3":
            write(self.path, self.content)
            write("edited", "")


@pytest.mark.parametrize(
    ("file", "content", "during"),
    [("mine.py", SPANS_AN_EDIT.replace("1 *", "5 *"), 1), ("n.txt", "5", 5)],
    ids=["the model", "a file that it reads"],
)
def test_an_edit_during_a_run_never_mixes_two_versions(predict, tmp_path, file, content, during):
    models = [f"{write(tmp_path / 'mine.py', SPANS_AN_EDIT)}:Mine"]
    write("n.txt", "1")
    assert predict(models, "leave-one-gpu-out", Editor(file, content))[0] == {"Mine": {during}}
    assert predict(models, "leave-one-gpu-out")[0] == {"Mine": {5}}


def test_a_live_interpreter_never_gets_the_fit_of_what_it_has_redefined(predict):
    cell = """
class Mine(evalkit.Model):
    def predict(self, X):
        return np.full(len(X), {factor} * SCALE * costs["launch"])
"""
    notebook = {"__name__": "__main__", "evalkit": evalkit, "np": np}
    notebook |= {"SCALE": 1.0, "costs": {"launch": 1.0}}

    def closing_over(number):
        class Closure(evalkit.Model):
            def predict(self, X):
                return np.full(len(X), number)

        return Closure

    exec(cell.format(factor=1), notebook)
    assert predict([notebook["Mine"], closing_over(1.0)])[0] == {"Mine": {1}, "Closure": {1}}
    assert "2 cached" in predict([notebook["Mine"], closing_over(1.0)])[1]

    exec(cell.format(factor=2), notebook)
    assert predict([notebook["Mine"], closing_over(7.0)])[0] == {"Mine": {2}, "Closure": {7}}
    notebook["SCALE"] = 3.0
    assert predict([notebook["Mine"]])[0] == {"Mine": {6}}
    notebook["costs"]["launch"] = 5.0
    assert predict([notebook["Mine"]])[0] == {"Mine": {30}}


SCRIPT = """
class Remembers(evalkit.Model):
    def fit(self, X, y):
        Remembers.fits = getattr(Remembers, "fits", 0) + 1
    def predict(self, X):
        return [Remembers.fits] * len(X)
"""


def test_a_scripts_class_is_new_in_each_fold_and_cached_when_the_script_runs_again(predict):
    for expected in ("0 cached", "3 cached"):
        script = {"__name__": "__main__", "evalkit": evalkit}
        exec(SCRIPT, script)
        times, said = predict([script["Remembers"]], "leave-one-gpu-out")
        assert times == {"Remembers": {1}}
        assert expected in said
