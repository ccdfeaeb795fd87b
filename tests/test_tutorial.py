"""The tutorial's commands run in order, and give the results that it shows."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from helpers import BARE, write

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
NUMBER = r"(?<![\w.])\d+(?:\.\d+)?"


def assert_shown(shown, actual):
    """The words are the same, and the numbers agree to within their rounding."""
    words, numbers = [], []
    for text in (shown, actual):
        words.append(re.findall(r"[A-Za-z]+|≈|\*\*", text))
        numbers.append([float(number) for number in re.findall(NUMBER, text)])
    assert words[0] == words[1]
    assert numbers[0] == pytest.approx(numbers[1], rel=0.02, abs=0.011)


def test_the_tutorial(quick_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    spec = ""
    outputs = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.S):
        if language == "csv":
            assert (tmp_path / "examples/invented.csv").read_text("utf-8").startswith(code)
        elif language == "yaml":
            spec += code
            (tmp_path / "study.yaml").write_text(spec, "utf-8")
        elif language == "python":
            write(tmp_path / "my_model.py", code)
        elif language == "sh":
            _, *arguments = shlex.split(code.replace("\\\n", ""))
            done = quick_cli(*arguments, *(BARE if arguments[0] == "run" else []))
            assert done.returncode == 0, done.stderr
            outputs.append(done.stdout)
        else:
            start = outputs[-1].index("#")
            lines = outputs[-1][start:].splitlines()[: len(code.splitlines())]
            assert_shown(code, "\n".join(lines))

    assert "The audit has no warnings." in outputs[0]
    for path in re.findall(r"`(paper/[^`]*)`", PAGE):
        assert (tmp_path / path).exists()
    assert list((tmp_path / "paper/figures").glob("leaderboard*.pdf"))
    assert r"\begin{figure}" in (tmp_path / "paper/figures/captions.tex").read_text("utf-8")
    table = r"^\| Model \| New GPU.*\n(?:\|.*\n)+"
    written = (tmp_path / "paper/tables/paper.md").read_text("utf-8")
    assert_shown(re.search(table, PAGE, re.M)[0], re.search(table, written, re.M)[0])
