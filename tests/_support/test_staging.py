"""evalkit removes or replaces only what it wrote, and that nobody has changed since."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from helpers import posix_only

from evalkit import InputError
from evalkit._support.staging import checksums, folder_lock, replacing
from evalkit._support.storage import output_file

FIRST = {"a.csv": "1", "old/b.csv": "2", "same.csv": "3"}
SECOND = {"a.csv": "4", "new/c.csv": "5", "same.csv": "3"}


def publish(folder, files, ours):
    with replacing(folder, ours, "--to") as stage:
        for name, text in files.items():
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / name).write_text(text)
        return checksums(stage)


def contents(folder):
    return {name: (folder / name).read_text() for name in checksums(folder)}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def ours(folder):
    return publish(folder, FIRST, {})


def test_our_files_are_replaced_and_others_stay(folder, ours):
    (folder / "notes.txt").write_text("mine")
    publish(folder, SECOND, ours)
    assert contents(folder) == SECOND | {"notes.txt": "mine"}
    assert not (folder / "old").exists()


def test_an_edited_file_is_neither_replaced_nor_removed(folder, ours):
    (folder / "old/b.csv").write_text("edited")
    ours = publish(folder, SECOND, ours)
    (folder / "a.csv").write_text("edited")
    with pytest.raises(InputError, match=r"a\.csv: has been changed"):
        publish(folder, {"a.csv": "6"}, ours)
    assert contents(folder) == SECOND | {"a.csv": "edited", "old/b.csv": "edited"}


def test_a_foreign_file_is_not_replaced(folder, ours):
    with pytest.raises(InputError, match="was not written by evalkit"):
        publish(folder, SECOND, {})
    assert contents(folder) == FIRST


def test_an_index_cannot_name_a_file_outside(folder, ours, tmp_path):
    (tmp_path / "thesis.csv").write_text("1")
    publish(folder, SECOND, ours | {"../thesis.csv": ours["a.csv"]})
    assert (tmp_path / "thesis.csv").exists()


@pytest.mark.parametrize("moves", range(4))
def test_a_kill_between_any_two_moves_is_undone(folder, ours, moves):
    script = f"""
import os, pathlib
from evalkit._support import staging

move, left = staging._move, iter(range({moves}))
staging._move = lambda *paths: os._exit(9) if next(left, None) is None else move(*paths)
with staging.replacing(pathlib.Path({str(folder)!r}), {ours!r}, "--to") as stage:
    for name, text in {SECOND!r}.items():
        (stage / name).parent.mkdir(exist_ok=True)
        (stage / name).write_text(text)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    with folder_lock(folder):
        assert contents(folder) == FIRST


def test_a_read_only_output_is_refused(tmp_path):
    out = tmp_path / "t.csv"
    out.write_text("mine")
    out.chmod(0o444)
    with pytest.raises(InputError, match="read-only"), output_file(out) as temporary:
        temporary.write_text("new")
    assert out.read_text() == "mine"


@posix_only
def test_a_pipe_is_written_to_and_a_link_is_followed(tmp_path):
    pipe, link, read = tmp_path / "pipe", tmp_path / "link", []
    os.mkfifo(pipe)
    link.symlink_to("target")
    reader = threading.Thread(target=lambda: read.append(pipe.read_text()), daemon=True)
    reader.start()
    for out in (pipe, link):
        with output_file(out) as temporary:
            temporary.write_text("rows")
    reader.join(10)
    assert read == ["rows"]
    assert pipe.is_fifo()
    assert link.readlink() == Path("target")
    assert link.read_text() == "rows"


def test_the_lock_excludes_other_processes_and_leaves_no_file(folder, tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")
    script = """
import pathlib, sys
from evalkit._support.staging import folder_lock

folder, counter = map(pathlib.Path, sys.argv[1:])
sys.stdin.read()  # all start together
for _ in range(20):
    with folder_lock(folder):
        counter.write_text(str(int(counter.read_text()) + 1))
"""
    command = [sys.executable, "-c", script, folder, counter]
    children = [subprocess.Popen(command, stdin=subprocess.PIPE) for _ in range(3)]
    for child in children:
        child.stdin.close()
    assert [child.wait() for child in children] == [0, 0, 0]
    assert counter.read_text() == "60"
    assert list(tmp_path.iterdir()) == [counter]
