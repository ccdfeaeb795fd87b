"""The text that Nsight Compute prints: a heading for each launch, then ruled tables of metrics."""

import re
from collections.abc import Iterator

from evalkit.data.profilers._export import Export, Launches, Layout
from evalkit.data.profilers._ncu_metrics import GPU_NAME
from evalkit.data.profilers._scanner import Ruler, TextRow, note_error
from evalkit.data.profilers._table import ExportTable
from evalkit.data.profilers.ncu import read_details

_LAUNCH = re.compile(r", Context \d+, Stream \d+")
_SUMMARY = re.compile(r", (?:Device \d+, CC [\d.,]+?, )?Invocations (\d+)")
_SIDES = r"\(\d+, \d+, \d+\)"
_SHAPE = re.compile(rf" ({_SIDES})x({_SIDES})$")
_OLD_ENDING = re.compile(r", (?:\d{4}-\w{3}-\d\d [\d:]{8}|Block Size \d+, Grid Size \d+)$")
_CAPABILITY = re.compile(r", CC (\d+[.,]\d)")
_UNIT = re.compile(r"%|SM|[KMGT](?:byte|hz)\S*|[a-z]+(?:/[a-z]+)?")
_TITLES = ("Metric Name", "Metric Unit", "Metric Value")
_LEADING = ("Kernel Name", "ID", "Grid Size", "Block Size", "CC", "Invocations")


def _read(export: Export) -> Launches:
    """Turn the text into the rows of the details page's CSV, and read those."""
    return read_details(ExportTable(export, [*_LEADING, *_TITLES], _metric_rows(export)))


def _metric_rows(export: Export) -> Iterator[TextRow]:
    launch: list[str] | None = None
    ruler: Ruler | None = None  # of the table that is open
    has_rows = False
    for number, line in export.lines():
        note_error(line, export)
        if heading := _heading(line, number):
            launch = heading
            ruler = None
            has_rows = False
        elif dashes := Ruler.of(line):
            ruler = None if has_rows else dashes
            has_rows = False
        elif launch and ruler and line.strip() and line.split()[:2] != ["Metric", "Name"]:
            has_rows = True
            if not line.endswith("\n"):  # no ruler closes the table, so digits may be lost
                export.note_cut_short(number)
                return
            yield TextRow(number, [*launch, *_metric(line, ruler)])


def _heading(line: str, number: int) -> list[str] | None:
    """Parse a launch's heading into the cells of ``_LEADING``. Its line number is its ID."""
    summary = _SUMMARY.search(line)
    found = summary or _LAUNCH.search(line)
    if found is None:
        return None
    symbol = _OLD_ENDING.sub("", line[: found.start()].strip())
    shape = _SHAPE.search(symbol)
    grid, block = shape.groups() if shape else ("", "")
    capability = _CAPABILITY.search(line, found.start())
    return [
        _SHAPE.sub("", symbol),
        str(number),
        grid,
        block,
        capability[1] if capability else "",
        summary[1] if summary else "",
    ]


def _metric(line: str, ruler: Ruler) -> list[str]:
    """Split a row into name, unit and value. A summary's value is its last column, the mean."""
    cells = ruler.cells(line)
    if cells and (not cells[1] or _UNIT.fullmatch(cells[1])):
        return [cells[0], cells[1], cells[-1]]
    # The columns are misaligned, as after pasting, so the line is split at its spaces.
    words = line.split()
    if words[0] == GPU_NAME:
        return [GPU_NAME, "", " ".join(words[1:])]
    before_values = words[: -(len(ruler.starts) - 2)]
    if len(before_values) > 1 and _UNIT.fullmatch(before_values[-1]):
        return [" ".join(before_values[:-1]), before_values[-1], words[-1]]
    return [" ".join(before_values), "", words[-1]]


def _has_launches(export: Export) -> bool:
    return _LAUNCH.search(export.start) is not None


def _has_summaries(export: Export) -> bool:
    return _SUMMARY.search(export.start) is not None


LAYOUTS = (
    Layout("ncu", "Nsight Compute text summary", _has_summaries, _read, replays=True),
    Layout("ncu", "Nsight Compute text", _has_launches, _read, replays=True),
)
