"""Nsight Compute's CSV: the details page, its per-kernel summary, and the raw page."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.data.profilers import _ncu_metrics as ncu
from evalkit.data.profilers._export import (
    GIB,
    IMPLIED_BANDWIDTH,
    MATRIX_FLOPS,
    MIB,
    Export,
    LaunchBatch,
    LaunchShape,
    ReportedGpu,
    TableLayout,
    bus_bandwidth_gb_s,
    nvidia_gpu,
    sides,
    total_bytes,
)
from evalkit.data.profilers._json import quantity
from evalkit.data.profilers._scanner import RowBlock
from evalkit.data.profilers._table import (
    Cells,
    DistinctRows,
    ExportTable,
    distinct,
    joined,
    positions_by_code,
)
from evalkit.data.readers.quantities import read_number
from evalkit.hardware.peaks import FLOPS_PER_FMA
from evalkit.hardware.precisions import GIGA

_KERNEL_TITLES = ("kernelname", "demangledname", "functionname")
# The titles of each field of ``_Heading``, in order of preference.
_HEADING_TITLES = (
    _KERNEL_TITLES,
    ("gridsize",),
    ("blocksize",),
    ("cc",),
    ("devicename", "device"),
    ("invocations",),
)
# These metrics describe the launch or the GPU. The others were measured.
_STATIC_METRIC = re.compile(r"launch__|device__|.*\.peak_sustained$")
_THREE_SIDES = re.compile(r"\(?\s*(\d{1,12})\s*[,;]\s*(\d{1,12})\s*[,;]\s*(\d{1,12})\s*\)?")
_LEAST_UTILIZATION = 0.05  # below it, two decimals are too few to compute the peak from
_KILO = 1e3

_Metrics = dict[str, np.ndarray]  # each metric's value for each launch


class _Heading(NamedTuple):
    """The cells that describe a launch, at the start of each of its rows."""

    symbol: str
    grid: str
    block: str
    capability: str
    device: str
    invocations: float | None


class _Page:
    """Collects the headings and metrics of a page, block by block, and turns them into launches.

    A *section* is a run of consecutive rows of one launch. A launch may have several.
    """

    def __init__(self, table: ExportTable) -> None:
        self._table = table
        self._fields = [table.find(*titles) for titles in _HEADING_TITLES]
        self.columns = [column for column in self._fields if column is not None]
        self._headings = DistinctRows(table, self.columns, self._heading)
        self._heading_of_section: list[np.ndarray] = []
        self._sections = 0
        self._readings: dict[str, list[tuple[np.ndarray, ...]]] = defaultdict(list)
        self._gpu_names: list[str] = []

    def add_sections(self, first_rows: RowBlock) -> np.ndarray:
        """Start a section at each of these rows, and return the sections' numbers."""
        self._heading_of_section.append(self._headings.codes(first_rows))
        self._sections += len(first_rows.lines)
        return np.arange(self._sections - len(first_rows.lines), self._sections)

    def add_metric(
        self, title: str, unit: str, cells: pa.Array, lines: np.ndarray, sections: np.ndarray
    ) -> None:
        """Record the values of one metric, which ``metric_of`` knows, for some sections."""
        metric = str(ncu.metric_of(title, unit))
        if metric == ncu.GPU_NAME:  # the only metric that is text, so a position stands for it
            names = [name.strip() for name in cells.to_pylist()]
            self._gpu_names += sorted(set(names).difference(self._gpu_names))
            values = np.array(list(map(self._gpu_names.index, names)), float)
        else:
            unit = unit or ("%" if ".pct" in metric else "")
            kind = "time" if metric.startswith("gpu__time") else None
            cells = pc.replace_substring(cells, "(!) ", "")  # ncu's mark for a doubtful value
            values = self._table.numbers(cells, lines, unit, title, kind)
        if metric in (*ncu.CYCLES, *ncu.CLOCKS):
            values[values == 0] = np.nan
        self._readings[metric].append((lines, sections, values))

    def launches(self, ids: list[pa.Array] | None = None) -> Iterator[LaunchBatch]:
        """Yield the launches. Sections with equal headings and equal ``ids`` are one launch."""
        if not self._sections:
            return
        heading_of_section = np.concatenate(self._heading_of_section)
        launch_of_section = np.arange(self._sections)
        if ids:
            id_codes, _ = distinct(pa.concat_arrays(ids))
            keys = id_codes.astype(np.int64) * len(self._headings.parsed) + heading_of_section
            launch_of_section, _ = pd.factorize(keys)
        heading_of = heading_of_section[np.unique(launch_of_section, return_index=True)[1]]
        metrics = {name: self._by_launch(name, launch_of_section) for name in self._readings}

        # A batch's launches have one heading and equal static metrics, and lack the same metrics.
        traits = {
            name: np.nan_to_num(values, nan=-1) if _STATIC_METRIC.match(name) else np.isnan(values)
            for name, values in metrics.items()
        }
        frame = pd.DataFrame(traits | {"heading": heading_of})
        batch_of = frame.groupby(list(frame), sort=False).ngroup().to_numpy()
        for launches in positions_by_code(batch_of):
            first = launches[0]
            known = {
                name: values[launches] for name, values in metrics.items() if values[first] >= 0
            }
            yield self._batch(self._headings.parsed[heading_of[first]], known, launches)

    def _heading(self, row: Cells) -> _Heading:
        *texts, invocations = self._fields
        symbol, grid, block, capability, device = (self._table.text(row, text) for text in texts)
        return _Heading(
            symbol, grid, block, capability, device, self._table.value(row, invocations)
        )

    def _by_launch(self, metric: str, launch_of_section: np.ndarray) -> np.ndarray:
        """Return each launch's first value of a metric, or NaN if it has none."""
        lines, sections, values = map(np.concatenate, zip(*self._readings[metric], strict=True))
        order = np.argsort(lines, kind="stable")
        order = order[~np.isnan(values[order])]
        launches, firsts = np.unique(launch_of_section[sections[order]], return_index=True)
        by_launch = np.full(launch_of_section.max() + 1, np.nan)
        by_launch[launches] = values[order[firsts]]
        return by_launch

    def _batch(self, heading: _Heading, metrics: _Metrics, order: np.ndarray) -> LaunchBatch:
        static = {name: float(metrics[name][0]) for name in metrics if _STATIC_METRIC.match(name)}
        shape = LaunchShape(
            _sides("grid", heading.grid, static),
            _sides("block", heading.block, static),
            static.get("launch__registers_per_thread"),
            total_bytes([static.get(part) for part in ncu.SHARED_MEMORY]),
        )
        gpu = _gpu(heading, static)
        if ncu.GPU_NAME in static:
            gpu = gpu._replace(name=self._gpu_names[int(static[ncu.GPU_NAME])] or None)
        _derive_metrics(metrics, self._table.export)
        counters = _counters(metrics)
        if heading.invocations is not None:
            counters["launches"] = np.full(len(order), heading.invocations)
        time_s = counters.pop("time_s", np.full(len(order), np.nan))
        return LaunchBatch(heading.symbol, gpu, shape, time_s, order, counters)


def read_details(table: ExportTable) -> Iterator[LaunchBatch]:
    """Read a table that has a row for each metric of each launch."""
    page = _Page(table)
    title = table.require("metricname")
    unit = table.require("metricunit")
    value = table.require("metricvalue", "average")
    id_columns = table.positions("id", "processid", "device") or page.columns[:1]
    columns = [*id_columns, *page.columns, title, unit, value]
    metric_names = DistinctRows(table, [title, unit], lambda row: (row[title], row[unit]))
    ids = []
    for block in table.blocks(columns, id_columns[0], least=max(columns) + 1):
        is_first = _differs_from_row_above(block, {*id_columns, *page.columns})
        first_cells = {column: cells.filter(is_first) for column, cells in block.columns.items()}
        ids.append(joined(first_cells[column] for column in id_columns))
        sections = page.add_sections(RowBlock(block.lines[is_first], first_cells))
        section_of_row = sections[np.cumsum(is_first) - 1]

        codes = metric_names.codes(block)
        for rows in positions_by_code(codes):
            name, its_unit = metric_names.parsed[codes[rows[0]]]
            if ncu.metric_of(name, its_unit):
                cells = block.columns[value].take(rows)
                page.add_metric(name, its_unit, cells, block.lines[rows], section_of_row[rows])
            elif name:
                table.export.unused_metrics.add(name)
    return page.launches(ids)


def _differs_from_row_above(block: RowBlock, columns: set[int]) -> np.ndarray:
    differs = np.zeros(len(block.lines), bool)
    differs[0] = True
    for column in columns:
        cells = block.columns[column]
        differs[1:] |= pc.not_equal(cells[1:], cells[:-1]).to_numpy(zero_copy_only=False)
    return differs


def _read_raw(table: ExportTable) -> Iterator[LaunchBatch]:
    """Read a table that has a row for each launch, and a column for each metric."""
    page = _Page(table)
    metric_columns = []
    for column, (title, unit) in enumerate(zip(table.names, table.units, strict=True)):
        # "Grid Size" is a metric on the details page, but here it is part of the heading.
        if column not in page.columns and ncu.metric_of(title, unit):
            metric_columns.append(column)
        elif "__" in title:
            table.export.unused_metrics.add(title)
    id_column = table.require("id")
    for block in table.blocks([id_column, *page.columns, *metric_columns], id_column):
        sections = page.add_sections(block)
        for column in metric_columns:
            title, unit = table.names[column], table.units[column]
            page.add_metric(title, unit, block.columns[column], block.lines, sections)
    return page.launches()


def _derive_metrics(metrics: _Metrics, export: Export) -> None:
    """Add the duration and the counts, where the export has only cycles and rates per cycle."""
    cycles = next((metrics[name] for name in ncu.CYCLES if name in metrics), None)
    clock_hz = next((metrics[name] for name in ncu.CLOCKS if name in metrics), None)
    if cycles is not None:
        if clock_hz is not None and ncu.DURATION not in metrics:
            metrics[ncu.DURATION] = cycles / clock_hz
            wording = "it has no duration, so times are elapsed cycles over the measured clock."
            export.note("derived-time", wording)
        for rate in [name for name in metrics if name.endswith(ncu.PER_CYCLE)]:
            metrics.setdefault(rate.removesuffix(ncu.PER_CYCLE), metrics[rate] * cycles)
    if counted := [metrics[name] for name in ncu.PAIRED_FLOPS if name in metrics]:
        for name in ncu.PAIRED_FLOPS:
            metrics.setdefault(name, np.zeros_like(counted[0]))


def _counters(metrics: _Metrics) -> _Metrics:
    counters = ncu.COUNTERS.columns(metrics)
    if tensor := ncu.tensor_flops(metrics):
        counters["flops_tensor"] = np.sum(list(tensor.values()), axis=0)
        counters["counted_flops"] = counters.get("counted_flops", 0) + counters["flops_tensor"]
        counters |= {MATRIX_FLOPS[name]: tensor[name] for name in tensor if name in MATRIX_FLOPS}

    peak_bytes_s = np.zeros(1)
    if ncu.DRAM_BYTES_PER_CYCLE in metrics and ncu.DRAM_CLOCK in metrics:
        peak_bytes_s = metrics[ncu.DRAM_BYTES_PER_CYCLE] * metrics[ncu.DRAM_CLOCK]
    elif "dram_throughput_bytes_s" in counters and "dram_utilization" in counters:
        share = counters["dram_utilization"]
        usable_share = np.where(share > _LEAST_UTILIZATION, share, np.inf)
        peak_bytes_s = counters["dram_throughput_bytes_s"] / usable_share
    if peak_bytes_s.any():
        counters[IMPLIED_BANDWIDTH] = np.where(peak_bytes_s > 0, peak_bytes_s / GIGA, np.nan)
    return counters


def _sides(what: str, cell: str, static: dict[str, float]) -> tuple[int, ...]:
    """Read the ``grid`` or ``block`` from its cell in the heading, or else from the metrics."""
    if stated := _THREE_SIDES.fullmatch(cell):
        return sides(map(int, stated.groups()))
    three = sides(static.get(f"launch__{what}_dim_{side}") for side in "xyz")
    return three or sides([static.get(f"launch__{what}_size")])


def _gpu(heading: _Heading, static: dict[str, float]) -> ReportedGpu:
    def attribute(name: str) -> float:
        return static.get(f"device__attribute_{name}", 0)

    major = attribute("compute_capability_major")
    stated = major + attribute("compute_capability_minor") / 10 if major else 0
    capability = read_number(heading.capability, ".") or stated
    peaks = ncu.tensor_peaks(static)
    for precision, instruction in (("fp32", "ffma"), ("fp64", "dfma")):
        if per_cycle := static.get(ncu.executed(instruction) + ncu.PEAK):
            peaks[precision] = FLOPS_PER_FMA * per_cycle
    return nvidia_gpu(heading.device)._replace(
        compute_capability=round(capability, 1) or None,
        sm_count=attribute("multiprocessor_count") or static.get("launch__sm_count") or None,
        clock_mhz=quantity(attribute("clock_rate"), per=_KILO),
        bandwidth_gb_s=bus_bandwidth_gb_s(
            attribute("memory_clock_rate") * _KILO, attribute("global_memory_bus_width")
        ),
        l2_mib=quantity(attribute("l2_cache_size"), per=MIB),
        memory_gib=quantity(attribute("total_memory"), per=GIB),
        flops_per_cycle=tuple(sorted(peaks.items())),
    )


def _is_details(keys: set[str]) -> bool:
    return _names_kernels(keys) and {"metricname", "metricunit", "metricvalue"} <= keys


def _is_summary(keys: set[str]) -> bool:
    return _names_kernels(keys) and {"metricname", "metricunit", "average"} <= keys


def _is_raw(keys: set[str]) -> bool:
    is_ncu = not keys.isdisjoint({"processid", "demangledname", "gputimedurationsum"})
    return is_ncu and _names_kernels(keys) and "id" in keys and "metricname" not in keys


def _names_kernels(keys: set[str]) -> bool:
    return not keys.isdisjoint(_KERNEL_TITLES)


LAYOUTS = (
    TableLayout("ncu", "Nsight Compute details", _is_details, read_details, replays=True),
    TableLayout("ncu", "Nsight Compute summary", _is_summary, read_details, replays=True),
    TableLayout("ncu", "Nsight Compute raw page", _is_raw, _read_raw, replays=True),
)
