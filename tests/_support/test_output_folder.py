"""evalkit removes or replaces only files that it wrote, and that nobody has changed since."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from evalkit import InputError
from evalkit._support.output_folder import OutputFolder

FIRST = {"a.csv": "1", "old/b.csv": "2", "same.csv": "3"}
SECOND = {"a.csv": "4", "new/c.csv": "5", "same.csv": "3"}


def publish(folder, files):
    def fill(stage):
        for name, text in files.items():
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / name).write_text(text)
        return {"name": "µ"}

    folder.write(fill)


def contents(folder):
    paths = [path for path in folder.path.rglob("*") if path.is_file() and path.name != "m.json"]
    return {path.relative_to(folder.path).as_posix(): path.read_text() for path in paths}


def edit_manifest(folder, **keys):
    manifest = {key: value for key, value in (folder.manifest() | keys).items() if value}
    (folder.path / "m.json").write_text(json.dumps(manifest))


@pytest.fixture
def folder(tmp_path):
    folder = OutputFolder(tmp_path / "out", "m.json", "result", "--to", keys=("name",), format=2)
    publish(folder, FIRST)
    return folder


def test_our_files_are_replaced_and_others_stay(folder):
    (folder.path / "notes.txt").write_text("mine")
    folder.check()
    publish(folder, SECOND)
    assert contents(folder) == SECOND | {"notes.txt": "mine"}
    assert not (folder.path / "old").exists()
    manifest = folder.open("make")
    assert (manifest["format"], manifest["name"], [*manifest["files"]]) == (2, "µ", [*SECOND])
    assert folder.read("a.csv", manifest).read() == b"4"


def test_an_edited_file_is_neither_replaced_nor_removed_nor_read(folder):
    (folder.path / "old/b.csv").write_text("edited")
    publish(folder, SECOND)
    assert folder.is_whole(folder.manifest())
    (folder.path / "a.csv").write_text("edited")
    for attempt in (folder.check, lambda: publish(folder, {"a.csv": "6"})):
        with pytest.raises(InputError, match=r"a\.csv: has been changed"):
            attempt()
    assert contents(folder) == SECOND | {"a.csv": "edited", "old/b.csv": "edited"}
    assert not folder.is_whole(folder.manifest())
    with pytest.raises(InputError, match="damaged or edited"):
        folder.read("a.csv", folder.manifest())


def test_a_folder_without_our_manifest_is_refused_and_if_shared_its_files_are(folder):
    edit_manifest(folder, name=None)
    with pytest.raises(InputError, match="has other files in it"):
        publish(folder, SECOND)
    with pytest.raises(InputError, match="damaged or not evalkit's"):
        folder.open("make")
    (folder.path / "m.json").unlink()
    shared = replace(folder, shared=True)
    with pytest.raises(InputError, match=r"a\.csv: was not written by evalkit"):
        publish(shared, SECOND)
    publish(shared, {"d.csv": "6"})
    assert contents(folder) == FIRST | {"d.csv": "6"}


def test_an_edited_manifest_is_not_overwritten(folder):
    edit_manifest(folder, note="mine")
    with pytest.raises(InputError, match=r"m\.json: has been changed"):
        publish(folder, SECOND)


@pytest.mark.parametrize("earlier", [{"id": None}, {"format": 1}])
def test_an_earlier_manifest_is_ours_but_cannot_name_a_file_outside(folder, tmp_path, earlier):
    (tmp_path / "thesis.csv").write_text("1")
    files = folder.manifest()["files"]
    edit_manifest(folder, files=files | {"../thesis.csv": files["a.csv"]}, **earlier)
    publish(folder, SECOND)
    assert contents(folder) == SECOND
    assert (tmp_path / "thesis.csv").exists()


@pytest.mark.parametrize("moves", range(6))
def test_a_kill_between_any_two_moves_is_undone(folder, moves):
    script = f"""
import os, pathlib, sys
from evalkit._support import output_folder

def fill(stage):
    for name, text in {SECOND!r}.items():
        (stage / name).parent.mkdir(exist_ok=True)
        (stage / name).write_text(text)

move, left = output_folder._move, iter(range({moves}))
output_folder._move = lambda *paths: os._exit(9) if next(left, None) is None else move(*paths)
output_folder.OutputFolder(pathlib.Path(sys.argv[1]), "m.json", "", "", format=2).write(fill)
"""
    assert subprocess.run([sys.executable, "-c", script, folder.path]).returncode == 9
    assert folder.is_whole(folder.open("make"))
    assert contents(folder) == FIRST


def test_the_lock_excludes_other_processes_and_leaves_no_file(tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")
    script = """
import pathlib, sys
from evalkit._support.output_folder import folder_lock

counter = pathlib.Path(sys.argv[1])
print(flush=True)
sys.stdin.read()
for _ in range(20):
    with folder_lock(counter.with_name("out")):
        counter.write_text(str(int(counter.read_text()) + 1))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children = [
        subprocess.Popen([sys.executable, "-c", script, counter], **pipes) for _ in range(3)
    ]
    for child in children:
        child.stdout.readline()
    for child in children:  # all are ready, so they start together
        child.stdin.close()
    assert [child.wait() for child in children] == [0, 0, 0]
    assert counter.read_text() == "60"
    assert list(tmp_path.iterdir()) == [counter]
