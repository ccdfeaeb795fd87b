"""The table that PyTorch prints for ``profile.key_averages().table()``.

It lists the same GPU time up to three times: under the kernel, under the operator that launched
it, and under each ``record_function`` range around that. Only the kernels are imported.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isclose
from typing import NamedTuple

from evalkit._support.errors import InputError
from evalkit._support.formatting import share
from evalkit.data.kernel_names import CUT_MARK
from evalkit.data.profilers._export import (
    COPIES,
    Export,
    Labels,
    LaunchShape,
    Layout,
    ProfiledLaunch,
    ReportedGpu,
    summary_launches,
)

_TIME = r"\d+(?:\.\d+)?(?:e[+-]?\d+)? ?[num]?s"
_SHARE = r"[\d.]+%?|(?i:nan|inf)%?"
_MEMORY = r"-?[\d.]+ ?[KMG]?[bB]"
_PARTS_OF_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_GAP = r"[\s|]+"  # a table may have been turned into Markdown
_DEVICE = "(?:CUDA|GPU|HIP|XPU|Device)"

# Each version's titles between the name and the count of calls, with the pattern of their cells.
_COLUMNS = {
    rf"(?:Self )?(?:CPU|{_DEVICE})(?: total)? %": f"(?:{_SHARE})",
    rf"(?:Self )?(?:CPU|{_DEVICE}) Mem": _MEMORY,
    r"Self CPU(?: total)?": f"(?P<self_cpu>{_TIME})",
    r"CPU total": f"(?P<cpu>{_TIME})",
    rf"Self {_DEVICE}(?: total)?": f"(?P<self_gpu>{_TIME})",
    rf"{_DEVICE} total": f"(?P<gpu>{_TIME})",
    rf"(?:CPU|{_DEVICE}) time(?: avg)?": _TIME,
}
_TITLE = re.compile("|".join(f"({title})" for title in _COLUMNS))
_HEADER = re.compile(
    rf"\bName{_GAP}(?:Overload Name{_GAP})?"
    rf"(?P<titles>(?:(?:{'|'.join(_COLUMNS)}){_GAP}){{2,20}})(?:# of |Number of )?Calls"
)
_FOOTER = re.compile(rf"(?:Self )?(CPU|{_DEVICE}) time total: *({_TIME})")
_ROW_OF_TIMES = re.compile(rf"%{_GAP}{_TIME}{_GAP}")
_INPUT_SHAPES = re.compile(r"\[[\[\]\d, ]*(?:\]|\.\.\.)")
_LONGEST_LINE = 20_000

_COPY = re.compile(r"Mem(?:cpy|set)\b|Copy(?:Host|Device)To(?:Host|Device)|FillBuffer")
# A kernel's name is an identifier or a C++ signature. A range's name may be any text.
_KERNEL_NAME = re.compile(
    r"void .*|\(anonymous.*|[\w:]+(?:<|\((?!\d)).*|[\w$]+(?:\.kd| \[clone .*)?|[\w:]+\.\.\."
)
_SIGNATURE = re.compile(r"^void |[<(]|^_Z")
_KERNEL_WORD = re.compile(
    r"^triton_|kernel|gem[mv]|cutlass|cudnn_|nvjet|^Cijk_|sm\d\d|\d+x\d+|_[fb]wd",
    re.IGNORECASE,
)
# These calls wait for the GPU or copy to it. Any GPU time that they are given is not a kernel's.
_NOT_COMPUTE = re.compile(
    r"(?:cu|cuda|hip)[A-Z]\w+|aten::(?:copy_|_local_scalar_dense)|Command Buffer Full|"
    r"Activity Buffer Request|.*(?:Module|Function) Loading|Unrecognized"
)
_COLLECTIVE_OPERATOR = re.compile(r"_?c10d\w*::.*|record_param_comms")
_ROUNDING = 0.005  # as a share of a time, of which the table prints four digits or more


class _Row(NamedTuple):
    name: str
    on_host: bool  # an operator or a runtime call, as opposed to an activity of the GPU
    gpu_s: float  # over all calls. For an operator, it leaves out the operators inside it
    calls: int
    input_shapes: str


@dataclass(eq=False)
class _Table:
    line: int
    has_self_times: bool
    rows: list[_Row] = field(default_factory=list)
    totals_s: dict[str, float] = field(default_factory=dict)  # the footer's, for CPU and GPU


def _read(export: Export) -> Iterator[ProfiledLaunch]:
    profiles = _profiles(list(_tables(export)))
    return summary_launches([_launches(profile, export) for profile in profiles], export)


def _tables(export: Export) -> Iterator[_Table]:
    """Parse every table in the file, which may be a log with a prefix on each line."""
    table = None
    row_pattern = None
    for number, line in export.lines():
        line = line[:_LONGEST_LINE]
        if "Calls" in line and (header := _HEADER.search(line)):
            if table:
                yield table
            row_pattern = _row_pattern(header, export, number)
            table = _Table(number, has_self_times="self_gpu" in row_pattern.groupindex)
        elif table and (footer := _FOOTER.search(line)):
            table.totals_s["CPU" if footer[1] == "CPU" else "GPU"] = _seconds(footer[2])
            row_pattern = None
        elif table and row_pattern:
            if row := row_pattern.fullmatch(re.sub(r"\s+", " ", line).strip()):
                table.rows.append(_row(row))
            elif not line.endswith("\n") and _ROW_OF_TIMES.search(line):
                export.note_cut_short(number)
            elif _ROW_OF_TIMES.search(line):
                raise InputError(
                    f"{export.path}, line {number}: the row does not fit the titles on line "
                    f"{table.line}. Save the table again, without wrapping its lines."
                )
    if table:
        yield table


def _row_pattern(header: re.Match[str], export: Export, line: int) -> re.Pattern[str]:
    """Build the pattern of a table's rows from its titles."""
    patterns = list(_COLUMNS.values())
    cells = [patterns[(title.lastindex or 1) - 1] for title in _TITLE.finditer(header["titles"])]
    named = [cell for cell in cells if cell.startswith("(?P")]
    if len(set(named)) < len(named):
        raise InputError(f"{export.path}, line {line}: a title is repeated. Save the table again.")
    log_prefix = " ".join(header.string[: header.start()].strip("| ").split())
    prefix = re.sub(r"\d+", r"\\d+", re.escape(log_prefix))
    return re.compile(
        rf"(?:{prefix})?[ |]*(?P<name>[^ |].*?){_GAP}{_GAP.join(cells)}{_GAP}"
        rf"(?P<calls>\d{{1,15}})(?P<rest>[ |].*)?"
    )


def _row(found: re.Match[str]) -> _Row:
    cells = found.groupdict()
    times = {name: _seconds(cells.get(name) or "0s") for name in ("self_cpu", "cpu", "gpu")}
    shapes = _INPUT_SHAPES.search(cells["rest"] or "")
    return _Row(
        name=cells["name"],
        on_host=times["self_cpu"] + times["cpu"] > 0 or cells["name"].startswith("aten::"),
        gpu_s=_seconds(cells["self_gpu"]) if "self_gpu" in cells else times["gpu"],
        calls=int(cells["calls"]),
        input_shapes=shapes[0].replace(" ", "") if shapes and shapes[0] != "[]" else "",
    )


def _seconds(cell: str) -> float:
    number = cell.rstrip("nums ")
    return float(number) / _PARTS_OF_A_SECOND[cell.removeprefix(number).strip()]


def _profiles(tables: list[_Table]) -> list[_Table]:
    """Merge the tables that show one profile in several orders. Their footers are equal."""
    profiles: list[_Table] = []
    for table in tables:
        same = (
            profile for profile in profiles if table.totals_s and profile.totals_s == table.totals_s
        )
        if earlier := next(same, None):
            earlier.rows += _unseen_rows(table, earlier)
        else:
            profiles.append(table)
    return profiles


def _unseen_rows(table: _Table, earlier: _Table) -> list[_Row]:
    """Return the rows that ``earlier`` lacks. Tables may group one operator differently."""
    operators = {row.name for row in earlier.rows if row.on_host}
    unseen = (Counter(table.rows) - Counter(earlier.rows)).elements()
    return [row for row in unseen if not (row.on_host and row.name in operators)]


def _launches(table: _Table, export: Export) -> list[ProfiledLaunch]:
    timed = [row for row in table.rows if 0 < row.gpu_s < float("inf") and row.calls]
    on_gpu = [row for row in timed if not row.on_host]
    copies = [row for row in on_gpu if _COPY.match(row.name)]
    candidates = [row for row in on_gpu if row not in copies]
    kernels = _without_ranges(candidates, copies, table, export)
    rows = kernels or _operators(timed, table, export)
    if copies:
        export.skipped[COPIES] += len(copies)
    if others := len(table.rows) - len(rows) - len(copies):
        export.skipped["operators, ranges and runtime calls, which repeat kernels' times"] += others
    _note_missing_time(rows + copies, on_gpu, table, export)
    return list(map(_launch, rows))


def _without_ranges(
    rows: list[_Row], copies: list[_Row], table: _Table, export: Export
) -> list[_Row]:
    """Return the kernels. Since PyTorch 2.3, ranges have rows that look like those of kernels.

    A range is recognised by its name, by a host row of the same name, or else by a time that is
    too long for the footer's total or for the operators.
    """
    host_s: dict[str, float] = defaultdict(float)
    for row in table.rows:
        if row.on_host:
            host_s[row.name] += row.gpu_s

    def is_range(row: _Row) -> bool:
        if not _KERNEL_NAME.fullmatch(row.name):
            return True
        if row.name not in host_s:
            return False
        # A Triton kernel has a host row of its own name too, which holds the same time.
        is_own_launch = isclose(host_s[row.name], row.gpu_s, rel_tol=_ROUNDING)
        return not is_own_launch and not row.name.startswith(("triton_", "void "))

    kernels = [row for row in rows if not is_range(row)]
    total_s = table.totals_s.get("GPU")
    while total_s and (excess_s := _sum_s(kernels + copies) - total_s) > _ROUNDING * total_s:
        plain = [row for row in kernels if not _SIGNATURE.search(row.name)]
        doubtful = [row for row in plain if not _KERNEL_WORD.search(row.name)]
        suspects = (
            [row for row in plain if row.gpu_s > (1 + _ROUNDING) * total_s]
            or [row for row in doubtful if abs(row.gpu_s - excess_s) < _ROUNDING * total_s]
            or [row for row in plain if abs(row.gpu_s - excess_s) < _ROUNDING * total_s]
            or doubtful
        )
        if not suspects:
            raise InputError(
                f"{export.path}, line {table.line}: the table's kernels add up to more than its "
                "total, so some of its rows must be ranges. Give the profile's trace instead, "
                "from `export_chrome_trace`."
            )
        kernels.remove(max(suspects, key=lambda row: row.gpu_s))
    if not total_s or _sum_s(kernels + copies) > (1 - _ROUNDING) * total_s:
        return kernels

    # With rows cut off, the total proves nothing. A kernel takes no longer than its operator.
    longest_s = (1 + _ROUNDING) * (max(host_s.values(), default=0) or total_s)
    doubtful = [
        row
        for row in kernels
        if row.gpu_s > longest_s
        and not (_SIGNATURE.search(row.name) or _KERNEL_WORD.search(row.name))
    ]
    if doubtful:
        wording = "{names} took longer than any operator, and was left out as a range of kernels."
        export.note("ranges", wording, "warning", names=[row.name for row in doubtful])
    return [row for row in kernels if row not in doubtful]


def _operators(timed: list[_Row], table: _Table, export: Export) -> list[_Row]:
    """Return the operators, for a table that lists no kernel."""
    place = f"{export.path}, line {table.line}"
    if not timed:
        raise InputError(
            f"{place}: PyTorch's table has no GPU time. Add `ProfilerActivity.CUDA` to the "
            'profile\'s `activities`, and print it with `sort_by="self_cuda_time_total"`.'
        )
    if not table.has_self_times:
        raise InputError(
            f"{place}: this table lists no kernel, and each operator's time includes those of "
            "the operators inside it, so they cannot be added up. Profile with `torch.profiler`, "
            "from PyTorch 1.8.1 or later."
        )
    export.note(
        "operators",
        "the table lists no kernel, so each row is an operator, with its own GPU time.",
        advice="For the kernels, print it with `row_limit=-1`.",
    )
    return [row for row in timed if row.on_host and not _NOT_COMPUTE.fullmatch(row.name)]


def _note_missing_time(used: list[_Row], on_gpu: list[_Row], table: _Table, export: Export) -> None:
    """Warn where ``row_limit`` has cut kernels off. Some versions count ranges in the total."""
    total_s = table.totals_s.get("GPU")
    sums_s = _sum_s(used), _sum_s(on_gpu)
    if not total_s or any(isclose(sum_s, total_s, rel_tol=_ROUNDING) for sum_s in sums_s):
        return
    export.note(
        "row-limit",
        "the rows that were read hold {share} of the GPU time. Totals leave out the rest.",
        "warning",
        advice="Print the table with `row_limit=-1`, or give the profile's trace.",
        share=share(_sum_s(used) / total_s),
    )


def _sum_s(rows: list[_Row]) -> float:
    return sum(row.gpu_s for row in rows)


def _launch(row: _Row) -> ProfiledLaunch:
    labels: Labels = (("input_shapes", row.input_shapes),) if row.input_shapes else ()
    details: Labels = (("communication", 1),) if _COLLECTIVE_OPERATOR.fullmatch(row.name) else ()
    symbol = re.sub(r"\.\.\.$", CUT_MARK, row.name)
    values = {"launches": row.calls, "time_s": row.gpu_s / row.calls}
    return ProfiledLaunch(
        symbol, ReportedGpu(), LaunchShape(labels=labels, details=details), values
    )


def _matches(export: Export) -> bool:
    return "CPU total" in export.start and _HEADER.search(export.start) is not None


LAYOUTS = (Layout("pytorch", "PyTorch key_averages table", _matches, _read),)
