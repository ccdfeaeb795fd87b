"""Writing one file that the user named."""

import os
import threading
from pathlib import Path

import pytest
from helpers import posix_only

from evalkit import InputError
from evalkit._support.storage import output_file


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
