"""The CUTLASS profiler's CSV. Its times are in ms, and its FLOPs and bytes come from formulas."""

import re
from collections.abc import Iterator

from evalkit.data.profilers._export import (
    FAILED,
    GIB,
    Labels,
    LaunchShape,
    ProfiledLaunch,
    TableLayout,
    labels_of,
    nvidia_gpu,
)
from evalkit.data.profilers._table import Cells, ExportTable
from evalkit.hardware.precisions import GIGA

_REQUIRED_TITLES = {"problem", "provider", "operation", "runtime"}
_NOT_ARGUMENTS = {*_REQUIRED_TITLES, "operationkind", "disposition", "status"}
_RESULT = re.compile(r"bytes|flops|flopsbyte|gbs|gflops|runtime\d*")
# The operation's name fixes these arguments, so they are columns but not part of `config`.
_FIXED_BY_OPERATION = re.compile(r"opclass|accum|stages|(cta|warps|inst)[mnk]|(min|max)cc")
_USABLE = ("", "passed", "notverified")
_FASTER_INPUTS = re.compile(r"\d(bf16|f16)(?:gemm|fprop|dgrad|wgrad)")
_SPARSE = re.compile("spgemm|sptensorop")

# CUTLASS's types for each precision, widest first. A complex type has a "c" in front. Six-bit
# types run at the rate of fp8. No GPU is rated for the others, such as b1 and s2.
_TYPES = {
    "fp64": ("f64",),
    "fp32": ("f32",),
    "int32": ("s32", "u32"),
    "tf32": ("tf32",),
    "bf16": ("bf16",),
    "fp16": ("f16",),
    "fp8": ("f8", "fe4m3", "fe5m2", "e4m3", "e5m2", "f6", "fe2m3", "fe3m2", "e2m3", "e3m2"),
    "int8": ("s8", "u8"),
    "fp4": ("f4", "fe2m1", "e2m1"),
    "int4": ("s4", "u4"),
}
_PRECISION_OF = {name: precision for precision, names in _TYPES.items() for name in names}
# Packed 8-bit integers are missing here: their rate is neither the lanes' nor the tensor cores'.
_WITHOUT_TENSOR_CORES = {
    "fp64": "fp64",
    "int32": "int32",
    **dict.fromkeys(("fp32", "tf32", "bf16", "fp16"), "fp32"),
}


def _read(table: ExportTable) -> Iterator[ProfiledLaunch]:
    table.settle_decimal_mark()
    arguments = [
        column
        for column, key in enumerate(table.keys)
        if key not in _NOT_ARGUMENTS and not _RESULT.fullmatch(key)
    ]
    fixed = [column for column in arguments if _FIXED_BY_OPERATION.fullmatch(table.keys[column])]
    chosen = [column for column in arguments if column not in fixed]
    for row in table.rows():
        time_s = _succeeded(table, row) and table.value(row, table.require("runtime"), "time", "ms")
        if not time_s:
            table.export.skipped[FAILED] += 1
            continue
        # A library's row carries the name of the CUTLASS operation that it was compared with.
        provider = row[table.require("provider")]
        operation = row[table.require("operation")]
        is_own = provider.lower() == "cutlass"
        work, rates = _work_and_rates(table, row)
        details = work + (_labels(table, row, fixed) if is_own else ())
        shape = LaunchShape(labels=_labels(table, row, chosen), details=details)
        kernel = operation if is_own else f"{provider}/{operation}"
        yield ProfiledLaunch(kernel, nvidia_gpu(), shape, {"time_s": time_s} | rates)


def _succeeded(table: ExportTable, row: Cells) -> bool:
    disposition = table.text(row, table.find("disposition")).lower().replace("_", "")
    status = table.text(row, table.find("status")).lower()
    return disposition in _USABLE and status in ("", "success")


def _labels(table: ExportTable, row: Cells, positions: list[int]) -> Labels:
    parameters = {table.names[column]: row[column] for column in positions if row[column]}
    return labels_of(parameters, mark=table.decimal or ".")


def _work_and_rates(table: ExportTable, row: Cells) -> tuple[Labels, dict[str, float]]:
    work: dict[str, float | str | None] = {"bytes": table.value(row, table.find("bytes"))}
    # The column "GB/s" holds GiB/s.
    rates = {"dram_throughput_bytes_s": (table.value(row, table.find("gbs")) or 0) * GIB}
    precision = _precision(table, row)
    if precision or table.find("a", "activation") is None:
        # CUTLASS counts the products with zeros, which a 2:4 sparse kernel skips.
        executed_share = 0.5 if _SPARSE.search(row[table.require("operation")]) else 1
        flops = table.value(row, table.find("flops"))
        work |= {"flops": flops and executed_share * flops, "precision": precision}
        rates["throughput_flops_s"] = (
            executed_share * (table.value(row, table.find("gflops")) or 0) * GIGA
        )
    else:
        wording = "some operations have types that no GPU is rated for. Their FLOPs are left blank."
        table.export.note("unrated-type", wording)
    labels = tuple((name, value) for name, value in work.items() if value is not None)
    return labels, {name: rate for name, rate in rates.items() if rate}


def _precision(table: ExportTable, row: Cells) -> str | None:
    """Find the peak that the operation runs against, from operands such as ``f16:column``."""
    operands = [row[column].lower() for column in table.positions("a", "b", "activation", "filter")]
    types = [operand.partition(":")[0].removeprefix("c") for operand in operands if operand]
    precisions = [_PRECISION_OF.get(name) for name in types]
    if not precisions or None in precisions:
        return None
    # The narrower of two operands is converted to the type of the wider.
    precision = next(name for name in _TYPES if name in precisions)
    op_class = table.text(row, table.find("opclass")).lower()
    if op_class == "simt":
        return _WITHOUT_TENSOR_CORES.get(precision)
    if not op_class:
        return precision
    if precision == "fp32":  # tensor cores round fp32 operands first
        faster = _FASTER_INPUTS.search(row[table.require("operation")])
        return _PRECISION_OF[faster[1]] if faster else "tf32"
    return "fp64_matrix" if precision == "fp64" else precision


LAYOUTS = (TableLayout("cutlass", "CUTLASS profiler", _REQUIRED_TITLES.issubset, _read),)
