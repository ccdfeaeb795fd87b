"""The import of exports: recognise each file's format, read it, join the files, build the table."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.formatting import count
from evalkit.data.collectives import is_collective
from evalkit.data.columns import COUNTERS, FULL_NAME, GPU, KEY, KNOWN_ROLES, TIMINGS, WORK
from evalkit.data.findings import Finding
from evalkit.data.kernel_names import without_suffix
from evalkit.data.profilers._counters import settle_uncounted_flops, with_totals
from evalkit.data.profilers._export import (
    MATRIX_FLOPS,
    NOT_COLUMNS,
    SQLITE_MAGIC,
    Export,
    LaunchBatch,
    Launches,
    LaunchShape,
    Layout,
    ProfiledLaunch,
    ReportedGpu,
    TableLayout,
)
from evalkit.data.profilers._gpus import GpuResolver, GpuSpecification
from evalkit.data.profilers._join import (
    JoinLog,
    check_joined,
    join_findings,
    joined_workloads,
    kernel_names,
)
from evalkit.data.profilers._scanner import Scanner, find_header
from evalkit.data.profilers._table import ExportTable
from evalkit.data.profilers._workloads import LaunchSeries, Workload
from evalkit.data.repeats import WIDE_SPREAD
from evalkit.data.table import Measurements
from evalkit.data.timeline import with_names
from evalkit.hardware.catalogue import Catalogue
from evalkit.plugins import modules_of
from evalkit.spec.schema import DataSpec, Role

MAX_WORKLOADS = 1_000_000

# Every known header has one of these words. The next line is captured too, as it may be a ruler.
_POSSIBLE_HEADER = re.compile(
    r"^(.*?(?:name|invocations|context|instances|provider).*)(?=\n*(.*))",
    re.IGNORECASE | re.MULTILINE,
)
_LINES_TRIED = 2000

# The commands that export each binary report.
_NCU = "ncu --import {} --csv --page raw --print-units base > ncu.csv"
_NSYS = "nsys export --type sqlite {}"
_NVPROF = "nvprof --import-profile {} --csv --print-gpu-trace --log-file trace.csv"
_ROCPD = "rocpd convert --input {} --output-format csv"
_BY_SUFFIX = {
    ".ncu-rep": _NCU,
    ".nsight-cuprof-report": _NCU,
    ".nsys-rep": _NSYS,
    ".qdrep": _NSYS,
    ".nvvp": _NVPROF,
    ".nvprof": _NVPROF,
    ".rocpd": _ROCPD,
}
_BY_MAGIC = {b"NVR\0": _NCU, b"NVIDIA Tegra Profiler Report": _NSYS}
# A SQLite file has the names of its tables near its start.
_BY_TABLE = {b"rocpd_": _ROCPD, b"CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL": _NVPROF}

_LOG_LINE = re.compile(
    r"^==(?:PROF|ERROR|\d+)== |^\s*\*\* .*\(\w+\):\s*$|^\[\d+/\d+\] Executing '\w+' stats report",
    re.MULTILINE,
)
_LOG_CHARACTERS = 2**16
_COMPLAINT = re.compile(
    r"^(?:==(?:ERROR|WARNING)==|=+\d*=+ (?:Error|Warning)|No kernels were|SKIPPED: .* kernel).*",
    re.MULTILINE,
)

_FIRST_COLUMNS = (*KEY, "time_s", "launches", "total_time_s", "tool")
# The precision whose peak limits each count of FLOPs. Without tensor cores, fp16 runs as fp32.
_PRECISION_OF = {
    **{name: precision for precision, name in MATRIX_FLOPS.items()},
    "flops_fp32": "fp32",
    "flops_fp16": "fp32",
    "flops_fp64": "fp64",
}


def import_exports(paths: Sequence[Path], spec: DataSpec, catalogue: Catalogue) -> Measurements:
    """Read exports into one table, with a row for each workload on each GPU.

    Rows are in the order of the files, and ``time_s`` is blank where no file has it. Of ``spec``,
    only ``gpu``, ``gpu_names``, ``encoding`` and ``decimal`` are used.
    """
    different_paths = {path.resolve(): path for path in paths}.values()
    exports = [Export(path, spec.encoding, spec.decimal) for path in different_paths]
    all_series = []
    findings = []
    for file, export in enumerate(exports):
        of_file = _read_series(file, export)
        all_series += of_file
        findings += [_import_summary(export, of_file), *export.findings.values()]
    if not all_series:
        raise InputError(
            f"{listing(paths)}: has no launch of a named kernel. Give the kernel trace."
        )

    resolver = GpuResolver(catalogue, spec.gpu, spec.gpu_names, all_series)
    gpu_names = resolver.name_all([gpu for export in exports for gpu in export.listed_gpus])
    gpus = {series: gpu_names[series.gpu] for series in all_series}
    kernels = kernel_names(all_series)
    join_log = JoinLog()
    workloads = list(joined_workloads(all_series, kernels, gpus, join_log))
    check_joined(exports, kernels, gpus, join_log)

    specifications = resolver.specifications(gpu_names)
    rows = [_row(kernel, gpu, workload, specifications[gpu]) for kernel, gpu, workload in workloads]
    frame = _frame(rows)
    findings += [
        *resolver.findings,
        *join_findings(exports, join_log),
        *settle_uncounted_flops(frame, {series.layout.tool for series in all_series}),
        *_uneven_repeats(workloads),
    ]
    kernel_of = {(series.file, series.symbol): kernel for series, kernel in kernels.items()}
    timelines = [
        with_names(export.timeline, file, kernel_of, gpu_names)
        for file, export in enumerate(exports)
        if export.timeline is not None
    ]
    roles = _roles(frame, [workload for _, _, workload in workloads])
    return Measurements(frame, roles, list(dict.fromkeys(findings)), timelines=timelines)


def _read_series(file: int, export: Export) -> list[LaunchSeries]:
    """Read one file, and group its launches by layout, GPU and symbol."""
    found: dict[tuple[str, ReportedGpu, str], LaunchSeries] = {}
    workloads = 0
    for layout, launch in read_launches(export):
        if not launch.symbol:
            export.skipped["rows without a kernel's name"] += 1
            continue
        symbol = without_suffix(launch.symbol)
        key = layout.label, launch.gpu, symbol
        if key not in found:
            found[key] = LaunchSeries(file, layout, launch.gpu, symbol)
        workloads += launch.shape not in found[key].shapes
        if workloads > MAX_WORKLOADS:
            raise InputError(
                f"{export.path}: has more than {MAX_WORKLOADS:,} different workloads. Split it."
            )
        found[key].add(launch)
    return list(found.values())


def is_export(path: Path, encoding: str | None = None) -> bool:
    """Return whether a profiler, a tuner or a benchmark harness wrote this file."""
    export = Export(path, encoding)
    _refuse_binary_report(export)
    if _whole_file_layout(export) or _has_profiler_log(export):
        return True
    layouts = _table_layouts()
    for found in islice(_POSSIBLE_HEADER.finditer(export.start), _LINES_TRIED):
        line, next_line = found.groups()
        if find_header(line, "", layouts) or find_header(next_line, line, layouts):
            return True
    return False


def read_launches(export: Export) -> Iterator[tuple[Layout, ProfiledLaunch | LaunchBatch]]:
    """Yield every launch in a file, with its layout. A file without any is an error."""
    _refuse_binary_report(export)
    labels: dict[str, None] = {}
    has_launches = False
    for layout, launches in _layouts_in(export):
        labels[layout.label] = None
        for launch in launches:
            has_launches = True
            yield layout, launch
    if not has_launches and not export.listed_gpus:
        raise _no_launches_error(export, list(labels))


def _layouts_in(export: Export) -> Iterator[tuple[Layout, Launches]]:
    """Yield the file's layout with its launches, or do so for each table in the file."""
    if layout := _whole_file_layout(export):
        yield layout, layout.read(export)
    elif export.start:
        with export.open(progress=True) as text:
            scanner = Scanner(text, _table_layouts(), export)
            for header, rows in scanner.tables():
                table = ExportTable(export, header.titles, rows, scanner.next_block)
                yield header.layout, header.layout.read(table)


def _whole_file_layout(export: Export) -> Layout | None:
    layouts = (layout for layout in _layouts() if not isinstance(layout, TableLayout))
    return next((layout for layout in layouts if layout.matches(export)), None)


@cache
def _table_layouts() -> list[Layout]:
    return [layout for layout in _layouts() if isinstance(layout, TableLayout)]


@cache
def _layouts() -> list[Layout]:
    """Collect ``LAYOUTS`` from every public module of this package."""
    modules = map(import_module, modules_of(__name__.rpartition(".")[0]).values())
    return [layout for module in modules for layout in getattr(module, "LAYOUTS", ())]


def _has_profiler_log(export: Export) -> bool:
    """Return whether the file begins with a profiler's own log lines."""
    return _LOG_LINE.search(export.start, 0, _LOG_CHARACTERS) is not None


def _refuse_binary_report(export: Export) -> None:
    """Refuse a report that only its profiler can open, and give the command that exports it."""
    if command := _exporting_command(export):
        name = f'"{export.path}"' if " " in str(export.path) else export.path
        raise InputError(
            f"{export.path}: is a profiler's binary report. "
            f"Export it with `{command.format(name)}`."
        )


def _exporting_command(export: Export) -> str | None:
    raw = export.first_bytes
    for magic, command in _BY_MAGIC.items():
        if raw.startswith(magic):
            return command
    if raw.startswith(SQLITE_MAGIC):
        for table, command in _BY_TABLE.items():
            if table in raw:
                return command
    return _BY_SUFFIX.get(export.path.suffix.lower()) if b"\0\0" in raw else None


def _no_launches_error(export: Export, layouts: list[str]) -> InputError:
    """Explain why a file gave no launch. ``layouts`` are the labels of those found in it."""
    complaint = _COMPLAINT.search(export.start)
    quoted = f' The profiler said: "{complaint[0].strip()[:200]}".' if complaint else ""
    if layouts:
        skipped = "".join(f" Skipped {count:,} {what}." for what, count in export.skipped.items())
        cause = (
            f"has no kernel launch ({layouts[0]}).{skipped}{quoted} "
            "Check that the program ran kernels on the GPU."
        )
    elif _has_profiler_log(export):
        cause = (
            f"is a profiler's output, but has no table of kernels that can be read.{quoted} "
            "If kernels ran, give `--csv` to ncu or nvprof, or `--report cuda_gpu_trace` to "
            "`nsys stats`."
        )
    else:
        cause = (
            "is not an export of Nsight Compute, Nsight Systems, nvprof, rocprof, PyTorch, Kernel "
            "Tuner, NVBench, Google Benchmark, CUTLASS or trtexec: it has none of their headers. A "
            "table of your own needs no import: give it to `evalkit check`."
        )
    return InputError(f"{export.path}: {cause}")


def _row(
    kernel: str, gpu: str, workload: Workload, specification: GpuSpecification
) -> dict[str, Any]:
    """Build a workload's row. A measured value, such as the clock, overrides the GPU's own."""
    values = with_totals(workload.values)
    row = specification.columns(values.get("clock_mhz"))
    row |= _shape_columns(workload.shape)
    row |= {name: value for name, value in values.items() if name not in NOT_COLUMNS}
    if precision := _main_precision(values):
        row["precision"] = precision
    if is_collective(workload.symbol):
        row.setdefault("communication", 1)
    row["time_s"] = values.get("time_s") or None
    row |= {"kernel": kernel, "config": workload.config, "gpu": gpu, "tool": workload.tool}
    row[FULL_NAME] = workload.symbol
    return row


def _shape_columns(shape: LaunchShape) -> dict[str, Any]:
    columns = dict(shape.labels) | dict(shape.details)
    columns["blocks"] = shape.blocks
    columns["threads_per_block"] = shape.threads_per_block
    columns["registers_per_thread"] = shape.registers
    columns["shared_bytes_per_block"] = shape.shared_bytes
    for what, lengths in (("grid", shape.grid), ("block", shape.block)):
        if len(lengths) == 3:
            columns |= {f"{what}_{axis}": side for axis, side in zip("xyz", lengths, strict=True)}
    return columns


def _main_precision(values: dict[str, float]) -> str | None:
    """Return the precision that has most of the counted FLOPs."""
    flops: dict[str, float] = {}
    for name, precision in _PRECISION_OF.items():
        if values.get(name, 0) > 0:
            flops[precision] = flops.get(precision, 0) + values[name]
    return max(flops, key=flops.__getitem__, default=None)


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Build the table, with its columns in evalkit's order and without those that are empty."""
    frame = pd.DataFrame(rows)
    order = dict.fromkeys((*_FIRST_COLUMNS, *WORK, *GPU, *COUNTERS, *TIMINGS, *frame))
    del order[FULL_NAME]
    filled = {"time_s", *frame.dropna(axis="columns", how="all")}
    frame = frame[[name for name in (*order, FULL_NAME) if name in filled]]
    has_text = {name: any(isinstance(value, str) for value in frame[name]) for name in frame}
    return frame.astype({name: "str" if has_text[name] else float for name in frame})


def _roles(frame: pd.DataFrame, workloads: Sequence[Workload]) -> dict[str, Role]:
    """Assign roles to the columns that the files named.

    A benchmark's parameter is static. Anything else that it reports, such as a rate or a number of
    repeats, depends on the time, so its role is ``timing``.
    """
    measured = {name for workload in workloads for name in workload.values}
    own = [name for name in frame if name not in KNOWN_ROLES and name != FULL_NAME]
    return {name: "timing" if name in measured else "static" for name in own}


def _import_summary(export: Export, all_series: Sequence[LaunchSeries]) -> Finding:
    """Report what was read from a file, and what was skipped."""
    launches: Counter[str] = Counter()
    for series in all_series:
        launches[series.layout.label] += series.launches
    parts = [f"{label}, {count(n, 'launch', 'launches')}" for label, n in launches.items()]
    kernels = count(len({series.symbol for series in all_series}), "kernel")
    read = f"{'; '.join(parts)} of {kernels}" if all_series else "the names of GPUs"

    skipped = [f"{what} ({n:,})" for what, n in export.skipped.items()]
    if export.unused_metrics:
        skipped.append(f"metrics that evalkit has no column for ({len(export.unused_metrics):,})")
    wording = "{path}: {read}. Skipped: {skipped}." if skipped else "{path}: {read}."
    return Finding.of("import", wording, path=export.path, read=read, skipped="; ".join(skipped))


def _uneven_repeats(workloads: Sequence[tuple[str, str, Workload]]) -> list[Finding]:
    """Warn of workloads whose launches took very different times."""
    uneven = [
        (kernel, workload) for kernel, _, workload in workloads if workload.spread > WIDE_SPREAD
    ]
    if not uneven:
        return []
    kernel, worst = max(uneven, key=lambda pair: pair[1].spread)
    finding = Finding.of(
        "repeats-disagree",
        "The launches of {uneven:,} of {workloads:,} workloads disagree by more than {limit} "
        "times.",
        "warning",
        measured='The worst is "{kernel}" ({config}), by {spread:.3g} times.',
        advice="`time_s` is their median. If they do unequal work under one launch shape, "
        "instruction counts for each launch would tell them apart.",
        uneven=len(uneven),
        workloads=len(workloads),
        limit=WIDE_SPREAD,
        kernel=kernel,
        config=worst.config,
        spread=worst.spread,
    )
    return [finding]
