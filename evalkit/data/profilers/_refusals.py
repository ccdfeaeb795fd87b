"""Why a file gives no launches, and what to do about it."""

import re

from evalkit._support.errors import InputError
from evalkit.data.profilers._export import SQLITE_MAGIC, Export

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
# A database names its tables near its start.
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


def has_profiler_log(export: Export) -> bool:
    """Whether the text starts as a profiler's own output does."""
    return _LOG_LINE.search(export.start, 0, _LOG_CHARACTERS) is not None


def refuse_binary_report(export: Export) -> None:
    """A report that only its profiler can open gets the command that exports it."""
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


def no_launches(export: Export, layouts: list[str]) -> InputError:
    """The error for a file without a launch. ``layouts`` are the labels of those found in it."""
    complaint = _COMPLAINT.search(export.start)
    quoted = f' The profiler said: "{complaint[0].strip()[:200]}".' if complaint else ""
    if layouts:
        skipped = "".join(f" Skipped {count:,} {what}." for what, count in export.skipped.items())
        cause = (
            f"has no kernel launch ({layouts[0]}).{skipped}{quoted} "
            "Check that the program ran kernels on the GPU."
        )
    elif has_profiler_log(export):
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
