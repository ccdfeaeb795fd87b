"""Simulated times from GPGPU-Sim or Accel-Sim logs, found by a path with columns in braces."""

import glob
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, unknown
from evalkit._support.frames import column
from evalkit.data.kernel_names import function_name
from evalkit.data.table import as_text
from evalkit.models.external.table import Match, check_one_row_each, omits_gpus
from evalkit.protocols.views import Context

_STATISTIC = re.compile(r"(kernel_name|kernel_launch_uid|gpu_sim_cycle)\s*=\s*(.*)")
# The lines that give the core's clock, each with its unit in hertz.
_CLOCKS = (
    (re.compile(r"GPGPU-Sim uArch: clock freqs:\s*(\d+\.?\d*):"), 1.0),
    (re.compile(r"-gpgpu_clock_domains\s+(\d+\.?\d*):"), 1e6),
)
_CUT_SHORT = "break due to reaching the maximum cycles"
_WIDE_SPREAD = 1.5  # slowest over fastest launch


@dataclass(frozen=True)
class SimulatorLog:
    """The ``cycles`` of each launch, by the kernel's name in the log. ``clock_hz`` may be NaN."""

    path: Path
    cycles: dict[str, list[int]]
    clock_hz: float

    def name_of(self, kernel: str) -> str | None:
        """Find the log's name for a kernel: the same name, or another form of its function's."""
        if kernel in self.cycles:
            return kernel
        names = [name for name in self.cycles if function_name(name) == function_name(kernel)]
        if len(names) > 1:
            raise InputError(
                f'{self.path}: "{kernel}" could be {listing(names)}. Give it one of these names.'
            )
        return names[0] if names else None

    def typical_cycles(self, name: str) -> float:
        """Return the median over a kernel's launches, with a warning if they differ widely."""
        launches = self.cycles[name]
        if max(launches) > _WIDE_SPREAD * min(launches):
            spread = f"{min(launches):,} to {max(launches):,} cycles"
            warnings.warn(
                f"{self.path.name}: launches of {name} take {spread}; the median is used",
                stacklevel=1,
            )
        return float(np.median(launches))


def read_log(path: Path) -> SimulatorLog:
    """Read one log. A launch that hit the simulator's limit is left out, with a warning."""
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return _parse(file, path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def _parse(lines: Iterable[str], path: Path) -> SimulatorLog:
    launches: list[tuple[str, int]] = []
    kernel = ""
    clock_hz = np.nan
    is_cut_short = False
    for number, line in enumerate(lines, 1):
        if _CUT_SHORT in line:
            is_cut_short = True
        if np.isnan(clock_hz):
            clock_hz = _clock_in(line)
        statistic = _STATISTIC.match(line)
        if statistic is None:
            continue
        key = statistic[1]
        value = statistic[2].strip()
        place = f"{path}, line {number}"
        if key == "kernel_name":
            kernel = value
        elif key == "kernel_launch_uid" and len(value.split()) > 1:
            raise InputError(
                f"{place}: kernels ran at once and share their cycles. Run them in turn."
            )
        elif key == "gpu_sim_cycle" and kernel:
            # A line without its end may have lost digits.
            if not (value.isdecimal() and int(value) > 0 and line.endswith("\n")):
                raise InputError(
                    f'{place}: "{value}" is not a whole count of cycles. Simulate it again.'
                )
            launches.append((kernel, int(value)))
            kernel = ""

    if not launches:
        raise InputError(
            f"{path}: has no `kernel_name` with a `gpu_sim_cycle`. "
            "Give the output of a finished GPGPU-Sim or Accel-Sim run."
        )
    if is_cut_short:
        last_kernel, _ = launches.pop()
        warnings.warn(
            f"{path.name}: {last_kernel} hit the simulator's limit, so it is left out", stacklevel=1
        )
    cycles: dict[str, list[int]] = {}
    for kernel, count in launches:
        cycles.setdefault(kernel, []).append(count)
    return SimulatorLog(path, cycles, clock_hz)


def _clock_in(line: str) -> float:
    for pattern, unit_hz in _CLOCKS:
        clock = pattern.match(line)
        if clock and float(clock[1]) > 0:
            return float(clock[1]) * unit_hz
    return np.nan


_FIELD = re.compile(r"\{(\w+)\}")


def log_files(pattern: str, folder: Path) -> list[Path]:
    """List every existing file that the pattern could name."""
    texts, _ = _parts(pattern)
    wildcard = "*".join(map(glob.escape, texts))
    names = glob.glob(wildcard, root_dir=folder, include_hidden=True)  # noqa: PTH207
    return sorted(folder / name for name in names if (folder / name).is_file())


def match_logs(pattern: str, folder: Path, rows: pd.DataFrame, context: Context) -> Match:
    """Look up each row's simulated time. The index of ``rows`` must count from 0."""
    _, fields = _parts(pattern)
    names = _log_names(pattern, rows, context)
    files = set(log_files(pattern, folder))
    times = np.full(len(rows), np.nan)
    sources = pd.Series(index=rows.index, dtype=object)
    simulated: set[str] = set()
    for name, of_log in rows.groupby(names):
        if folder / name not in files:
            continue
        log = read_log(folder / name)
        simulated.update(log.cycles)
        for kernel, of_kernel in of_log.groupby("kernel"):
            found = log.name_of(kernel)
            if found is None and "kernel" in fields:
                found = _only_kernel(log, kernel)
            if found is not None:
                times[of_kernel.index] = log.typical_cycles(found) / _clock_hz(log, of_kernel)
                sources[of_kernel.index] = f"{name} {found}"
    check_one_row_each(rows, sources, str(pattern), "Put {{{}}} in the path.")

    if sources.notna().any():
        return Match(times)
    if simulated:
        theirs = listing(sorted(simulated), 3)
        ours = listing(rows["kernel"].unique(), 3)
        return Match(times, f"It has {theirs}, and the data {ours}.")
    if omits_gpus(context) and "gpu" in fields:
        return Match(times)
    return Match(times, f"The first row's log would be {names.iloc[0]}.")


def _parts(pattern: str) -> tuple[list[str], list[str]]:
    """Split a pattern into its literal texts, and the names of the columns between them."""
    parts = _FIELD.split(str(Path(pattern).expanduser()))
    return parts[::2], parts[1::2]


def _log_names(pattern: str, rows: pd.DataFrame, context: Context) -> pd.Series:
    texts, fields = _parts(pattern)
    static = [name for name in rows if context.roles.get(name) == "static"]
    names = pd.Series(texts[0], index=rows.index, dtype="str")
    for field, text in zip(fields, texts[1:], strict=True):
        if field not in static:
            raise InputError(unknown("static column in `logs`,", field, static))
        names += as_text(rows[field]) + text
    return names


def _only_kernel(log: SimulatorLog, kernel: str) -> str | None:
    """Return a log's only kernel, whatever its name. This is for a path that has ``{kernel}``."""
    if len(log.cycles) > 1:
        raise InputError(
            f'{log.path}: none of {listing(log.cycles)} is "{kernel}". Simulate it alone.'
        )
    return next(iter(log.cycles), None)


def _clock_hz(log: SimulatorLog, rows: pd.DataFrame) -> float | pd.Series:
    if not np.isnan(log.clock_hz):
        return log.clock_hz
    clock_hz = 1e6 * column(rows, "clock_mhz")
    if np.isnan(clock_hz).any():
        raise InputError(f"{log.path}: has no clock, nor has the GPU. Give the data a `clock_mhz`.")
    return clock_hz
