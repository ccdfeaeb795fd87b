"""Encodings, and the limits on a file."""

import pytest

from evalkit import InputError
from evalkit._support.charset import SAMPLE_BYTES
from evalkit.data.readers.files import MAX_LINE, open_text
from evalkit.spec.loader import read_spec


def test_a_file_that_is_not_utf_8_says_how_it_was_read(read_rows):
    content = "kernel,gpu,time_s\nсвёртка,T4,1\n".encode("cp1251")
    assert "was read as Windows-1252" in read_rows(content).said["encoding"]
    stated = read_rows(content, encoding="cp1251")
    assert stated.frame["kernel"].tolist() == ["свёртка"]
    assert "encoding" not in stated.said


def test_a_line_over_the_limit_is_refused_however_late_it_comes(read_rows):
    rows = [f"k{number},T4,1" for number in range(300)]
    with pytest.raises(InputError, match="a line of more than 16 MiB"):
        read_rows("\n".join(["kernel,gpu,time_s", *rows, "k" * MAX_LINE + ",T4,1\n"]))


@pytest.mark.parametrize(
    "saving",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("cp1252"),
        lambda text: f"```yaml\n{text}```\n".encode(),
        lambda text: text.replace(": ", ":\u00a0").encode("utf-8-sig"),
    ],
)
def test_a_spec_reads_as_the_clean_one(saved, saving):
    text = "name: café\ndata: a.csv\nprotocols: [random-rows]\nmodels: [linear]\n"
    clean, other = saved(text, saving(text))
    assert read_spec(other)[0] == read_spec(clean)[0]


def test_utf_8_is_recognised_when_the_sample_ends_inside_a_character(saved):
    text = "a" * (SAMPLE_BYTES - 3) + "ééé"
    with open_text(*saved(text)) as file:
        assert file.read() == text


def test_utf_16_without_a_byte_order_mark_needs_its_encoding(read_rows):
    content = "kernel,gpu,time_s\nk,T4,1\n".encode("utf-16-le")
    with pytest.raises(InputError, match="encoding: utf-16-le"):
        read_rows(content)
    assert read_rows(content, encoding="utf-16-le").frame["time_s"].tolist() == [1]
