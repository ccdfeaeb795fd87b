"""From the metrics that Nsight Compute gives for a launch, in any layout, to that launch."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from evalkit.data.profilers import _ncu_metrics as ncu
from evalkit.data.profilers._batches import wanted_rows
from evalkit.data.profilers._counters import OpenLaunches
from evalkit.data.profilers._document import quantity
from evalkit.data.profilers._launch import (
    GIB,
    IMPLIED_BANDWIDTH,
    MATRIX_FLOPS,
    MIB,
    LaunchShape,
    ProfiledLaunch,
    ReportedGpu,
    bus_bandwidth_gb_s,
    sides,
)
from evalkit.data.profilers._ncu_tensor import tensor_flops, tensor_peaks
from evalkit.data.profilers._table import Cells, ExportTable
from evalkit.data.profilers._trace import nvidia_gpu, total_bytes
from evalkit.data.readers.numbers import read_number
from evalkit.hardware.peaks import FLOPS_PER_FMA
from evalkit.hardware.precisions import GIGA

KERNEL_TITLES = ("kernelname", "demangledname", "functionname")

_IDENTITY = ("id", "processid", *KERNEL_TITLES, "gridsize", "blocksize", "device")
_DESCRIBING = ("cc", "devicename", "invocations")
_THREE_SIDES = re.compile(r"\(?\s*(\d{1,12})\s*[,;]\s*(\d{1,12})\s*[,;]\s*(\d{1,12})\s*\)?")
_LEAST_UTILIZATION = 0.05  # below it, a share's two decimals say too little of the peak
_KILO = 1e3


@dataclass
class Result:
    """One launch's cells from the columns that every page starts with, and its metrics."""

    table: ExportTable
    symbol: str
    grid: str
    block: str
    capability: str
    gpu_name: str | None
    launches: float | None
    metrics: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, table: ExportTable, row: Cells) -> "Result":
        return cls(
            table,
            symbol=row[table.need(*KERNEL_TITLES)],
            grid=table.text(row, table.at("gridsize")),
            block=table.text(row, table.at("blocksize")),
            capability=table.text(row, table.at("cc")),
            gpu_name=nvidia_gpu(table.text(row, table.at("devicename", "device"))).name,
            launches=table.value(row, table.at("invocations")),
        )

    def add(self, metric: str, cell: str, unit: str, title: str) -> None:
        if metric == ncu.GPU_NAME:
            self.gpu_name = cell or None
            return
        if ".pct" in metric and not unit and not cell.endswith("%"):
            unit = "%"
        kind = "time" if metric.startswith("gpu__time") else None
        value = self.table.number(cell.removeprefix("(!) "), unit, title, kind)
        if value is not None:
            self.metrics.setdefault(metric, value)

    def launch(self) -> ProfiledLaunch:
        self._derive_metrics()
        values = self._values()
        shape = LaunchShape(
            self._sides("grid", self.grid),
            self._sides("block", self.block),
            self.metrics.get("launch__registers_per_thread"),
            total_bytes([self.metrics.get(part) for part in ncu.SHARED_MEMORY]),
        )
        return ProfiledLaunch(self.symbol, self._gpu(), shape, values)

    def _first(self, *names: str) -> float | None:
        return next(filter(None, map(self.metrics.get, names)), None)

    def _attribute(self, name: str) -> float | None:
        return self.metrics.get(f"device__attribute_{name}")

    def _derive_metrics(self) -> None:
        """Fill in the duration and the counts, where the export has only cycles and rates."""
        metrics = self.metrics
        cycles = self._first(*ncu.CYCLES)
        clock_hz = self._first(*ncu.CLOCKS)
        if cycles and clock_hz and ncu.DURATION not in metrics:
            metrics[ncu.DURATION] = cycles / clock_hz
            wording = "it has no duration, so times are elapsed cycles over the measured clock."
            self.table.export.note("derived-time", wording)
        if cycles:
            for rate in [name for name in metrics if name.endswith(ncu.PER_CYCLE)]:
                metrics.setdefault(rate.removesuffix(ncu.PER_CYCLE), metrics[rate] * cycles)
        if not metrics.keys().isdisjoint(ncu.PAIRED_FLOPS):
            for paired in ncu.PAIRED_FLOPS:
                metrics.setdefault(paired, 0.0)

    def _values(self) -> dict[str, float]:
        values = ncu.COUNTERS.columns(self.metrics)
        if tensor := tensor_flops(self.metrics):
            values["flops_tensor"] = sum(tensor.values())
            values["counted_flops"] = values.get("counted_flops", 0) + values["flops_tensor"]
            values |= {MATRIX_FLOPS[name]: tensor[name] for name in tensor if name in MATRIX_FLOPS}
        if self.launches is not None:
            values["launches"] = self.launches

        bytes_per_cycle = self.metrics.get(ncu.DRAM_BYTES_PER_CYCLE)
        dram_clock_hz = self.metrics.get(ncu.DRAM_CLOCK)
        throughput = values.get("dram_throughput_bytes_s")
        utilization = values.get("dram_utilization", 0)
        if bytes_per_cycle and dram_clock_hz:
            values[IMPLIED_BANDWIDTH] = bytes_per_cycle * dram_clock_hz / GIGA
        elif throughput and utilization > _LEAST_UTILIZATION:
            values[IMPLIED_BANDWIDTH] = throughput / utilization / GIGA
        return values

    def _sides(self, what: str, cell: str) -> tuple[int, ...]:
        if stated := _THREE_SIDES.fullmatch(cell):
            return sides(map(int, stated.groups()))
        three = sides(self.metrics.get(f"launch__{what}_dim_{side}") for side in "xyz")
        return three or sides([self.metrics.get(f"launch__{what}_size")])

    def _gpu(self) -> ReportedGpu:
        capability = read_number(self.capability, ".")
        major = self._attribute("compute_capability_major")
        if major and not capability:
            capability = major + (self._attribute("compute_capability_minor") or 0) / 10
        clock_khz = self._attribute("clock_rate")
        memory_clock_hz = (self._attribute("memory_clock_rate") or 0) * _KILO
        return ReportedGpu(
            name=self.gpu_name,
            vendor="NVIDIA",
            compute_capability=capability and round(capability, 1),
            sm_count=self._attribute("multiprocessor_count") or self._first("launch__sm_count"),
            clock_mhz=clock_khz and clock_khz / _KILO,
            bandwidth_gb_s=bus_bandwidth_gb_s(
                memory_clock_hz, self._attribute("global_memory_bus_width")
            ),
            l2_mib=quantity(self._attribute("l2_cache_size"), per=MIB),
            memory_gib=quantity(self._attribute("total_memory"), per=GIB),
            flops_per_cycle=tuple(sorted(self._flops_per_cycle().items())),
        )

    def _flops_per_cycle(self) -> dict[str, float]:
        peaks = tensor_peaks(self.metrics)
        for precision, instruction in (("fp32", "ffma"), ("fp64", "dfma")):
            if per_cycle := self.metrics.get(ncu.executed(instruction) + ncu.PEAK):
                peaks[precision] = FLOPS_PER_FMA * per_cycle
        return peaks


def read_details(table: ExportTable) -> Iterator[ProfiledLaunch]:
    """The launches of a table with a row for each metric of each launch."""
    title = table.need("metricname")
    unit = table.need("metricunit")
    value = table.need("metricvalue", "average")
    identity = table.positions(*_IDENTITY)
    positions = [*identity, *table.positions(*_DESCRIBING), title, unit, value]

    def is_wanted(name: str, its_unit: str) -> bool:
        if ncu.metric_of(name, its_unit):
            return True
        if name:
            table.export.unused_metrics.add(name)
        return False

    results = OpenLaunches[Result]()
    for row in wanted_rows(table, positions, identity, [title, unit], is_wanted):
        key = tuple(row[at] for at in identity)
        if key not in results:
            yield from map(Result.launch, results.take_oldest())
            results[key] = Result.of(table, row)
        if metric := ncu.metric_of(row[title], row[unit]):
            results[key].add(metric, row[value], row[unit], row[title])
    yield from map(Result.launch, results.values())
