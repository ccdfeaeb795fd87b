"""rocprofv3's JSON: each process's GPUs, symbols, dispatches and counters. Times are in ns."""

from collections.abc import Iterator
from typing import Any

from evalkit._support.errors import InputError
from evalkit.data.profilers._export import (
    BAD_TIMESTAMPS,
    GIB,
    NS_PER_S,
    ORDER,
    Export,
    LaunchShape,
    Layout,
    ProfiledLaunch,
    ReportedGpu,
    grid_in_blocks,
    sides,
)
from evalkit.data.profilers._json import Document, is_json, mapping, number, sequence, text
from evalkit.data.profilers.rocprof import add_count, counter_columns, is_wanted

_ROOT = "rocprofiler-sdk-tool"
_SYMBOL_NAMES = ("formatted_kernel_name", "demangled_kernel_name", "kernel_name")


class _Process:
    """The GPUs and kernel symbols of a process, which its dispatches refer to by number."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._document = Document(export)
        self._gpus = {_handle(agent.get("id")): _gpu(agent) for agent in self.entries("agents")}
        self._symbols: dict[str, dict[str, Any]] = {}
        for symbol in self.entries("kernel_symbols"):
            kept = {"name": _name(symbol), "registers": number(symbol.get("arch_vgpr_count"))}
            first = self._symbols.setdefault(str(symbol.get("kernel_id")), kept)
            if first["name"] != kept["name"]:
                raise InputError(
                    f"{export.path}: gives one `kernel_id` to two kernels, as a file that merges "
                    "processes does. Give the file that rocprofv3 wrote for each process."
                )

    def entries(self, path: str) -> Iterator[dict[str, Any]]:
        return self._document.entries(f"{_ROOT}.item.{path}")

    def launch(self, dispatch: dict[str, Any]) -> ProfiledLaunch:
        info = mapping(dispatch.get("dispatch_info"))
        symbol = self._symbols.get(str(info.get("kernel_id")), {})
        block = _sides(info.get("workgroup_size"))
        shape = LaunchShape(
            grid_in_blocks(_sides(info.get("grid_size")), block),
            block,
            symbol.get("registers"),
            number(info.get("group_segment_size")),
        )
        values = {}
        start = dispatch.get("start_timestamp")
        end = dispatch.get("end_timestamp")
        if isinstance(start, int) and isinstance(end, int) and 0 <= start < end < 2**64:
            values["time_s"] = (end - start) / NS_PER_S
        else:
            self._export.skipped[BAD_TIMESTAMPS] += 1
        if (order := number(info.get("dispatch_id"))) is not None:
            values[ORDER] = order
        gpu = self._gpus.get(_handle(info.get("agent_id")), ReportedGpu(vendor="AMD"))
        return ProfiledLaunch(symbol.get("name", ""), gpu, shape, values)


def _read(export: Export) -> Iterator[ProfiledLaunch]:
    process = _Process(export)
    counted = _counted_dispatches(process, export)
    for dispatch in process.entries("buffer_records.kernel_dispatch"):
        launch = process.launch(dispatch)
        if with_counters := counted.pop(_dispatch_id(dispatch), None):
            launch = launch._replace(values=with_counters.values | launch.values)
        yield launch
    yield from counted.values()  # a run without a kernel trace has only these


def _counted_dispatches(process: _Process, export: Export) -> dict[str, ProfiledLaunch]:
    """Read the dispatches that have counters, by their id."""
    names = {
        _handle(counter.get("id")): text(counter.get("name"))
        for counter in process.entries("counters")
    }
    if not names:
        return {}
    launches: dict[str, ProfiledLaunch] = {}
    for entry in process.entries("callback_records.counter_collection"):
        counts: dict[str, float] = {}
        for record in map(mapping, sequence(entry.get("records"))):
            name = names.get(_handle(record.get("counter_id")))
            if name and is_wanted(name, export):
                add_count(counts, name, number(record.get("value")))
        dispatch = mapping(entry.get("dispatch_data"))
        # A dispatch that was replayed has an entry for each pass.
        launch = launches.setdefault(_dispatch_id(dispatch), process.launch(dispatch))
        launch.values.update(counter_columns(counts, export))
    return launches


def _dispatch_id(dispatch: dict[str, Any]) -> str:
    return str(mapping(dispatch.get("dispatch_info")).get("dispatch_id"))


def _handle(reference: Any) -> str:
    return str(mapping(reference).get("handle"))


def _name(symbol: dict[str, Any]) -> str:
    return next(filter(None, (text(symbol.get(key)) for key in _SYMBOL_NAMES)), "")


def _sides(size: Any) -> tuple[int, ...]:
    return sides(number(mapping(size).get(side)) for side in "xyz")


def _gpu(agent: dict[str, Any]) -> ReportedGpu:
    banks = map(mapping, sequence(agent.get("mem_banks")))
    memory_bytes = max((number(bank.get("size_in_bytes")) or 0 for bank in banks), default=0)
    return ReportedGpu(
        name=text(agent.get("product_name")) or text(agent.get("name")),
        vendor="AMD",
        sm_count=number(agent.get("cu_count")),
        clock_mhz=number(agent.get("max_engine_clk_fcompute")),
        memory_gib=memory_bytes / GIB or None,
    )


LAYOUTS = (Layout("rocprof", "rocprofv3 JSON", lambda export: is_json(export, _ROOT), _read),)
