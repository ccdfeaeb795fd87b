"""The join of one file's times with another file's counters.

On each GPU, the files with the best times are primary: they decide which launches there were.
Secondary files only add measurements to those launches, so adding one never changes the number of
launches or their total time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from evalkit._support.errors import InputError, listing
from evalkit.data.columns import KNOWN_ROLES, TIMINGS
from evalkit.data.findings import Finding
from evalkit.data.kernel_names import (
    CUT_MARK,
    abbreviates,
    function_name,
    readable_name,
    shortened,
    tagged,
)
from evalkit.data.profilers._export import Export, LaunchShape
from evalkit.data.profilers._workloads import (
    LaunchGroup,
    LaunchSeries,
    TimeQuality,
    Workload,
    workloads_of,
)

_THROUGHPUTS = tuple(name for name in TIMINGS if name.endswith("_bytes_s"))
# These are valid only with the time of their own run. The use of tensor cores holds for any run.
_TIED_TO_THEIR_RUN = {*TIMINGS, "clock_mhz"} - {"tensor_utilization"}

_MOST_JOINS_REPORTED = 20


def kernel_names(all_series: Sequence[LaunchSeries]) -> dict[LaunchSeries, str]:
    """Give each series the name of its kernel, so that different tools' spellings agree.

    Overloads get a tag. A symbol that its tool has shortened takes the name of a kernel in another
    file or table, but only if the two match each other and nothing else.
    """
    names = _own_names(all_series)
    if len({series.source for series in all_series}) == 1:
        return names
    of_function = defaultdict(list)
    for series in all_series:
        of_function[function_name(series.symbol)].append(series)
    for function, related in of_function.items():
        # A bare function name fits every instance of a template, so it is resolved last.
        spelt_out = [series for series in related if series.symbol != function]
        bare = [series for series in related if series.symbol == function]
        for symbols in (spelt_out, bare):
            names |= _completed_names(symbols, related, names)
    return names


def _own_names(all_series: Sequence[LaunchSeries]) -> dict[LaunchSeries, str]:
    """Name each series from its own symbol alone."""
    is_code = {series.symbol: series.layout.has_symbols for series in all_series}
    readable = {name: (readable_name if is_code[name] else shortened)(name) for name in is_code}
    symbols_of = defaultdict(set)
    for series in all_series:
        symbols_of[series.source, readable[series.symbol]].add(series.symbol)
    overloaded = {name for (_, name), symbols in symbols_of.items() if len(symbols) > 1}
    names = {}
    for series in all_series:
        name = readable[series.symbol]
        names[series] = tagged(name, series.symbol.replace(" ", "")) if name in overloaded else name
    return names


def _completed_names(
    short: list[LaunchSeries], related: list[LaunchSeries], names: dict[LaunchSeries, str]
) -> dict[LaunchSeries, str]:
    """Find the full name for each series in ``short`` that matches exactly one kernel."""
    names_in: dict[tuple[int, str], set[str]] = defaultdict(set)
    for series in related:
        names_in[series.source].add(names[series])
    # Only ncu drops namespaces. A name that another tool also reports is complete.
    confirmed = {names[series] for series in related if not series.layout.replays}

    completed = {}
    claims: dict[tuple[tuple[int, str], str], set[str]] = defaultdict(set)
    for series in short:
        drops_scopes = series.layout.replays and names[series] not in confirmed
        is_cut = series.symbol.endswith(CUT_MARK)
        candidates = {
            names[other]
            for other in related
            if names[other] not in names_in[series.source]
            and abbreviates(
                series.symbol,
                other.symbol,
                drops_scopes=drops_scopes or (is_cut and other.layout.replays),
            )
        }
        if len(candidates) == 1:
            completed[series] = candidates.pop()
            claims[series.source, completed[series]].add(series.symbol)
    return {
        series: name for series, name in completed.items() if len(claims[series.source, name]) == 1
    }


@dataclass
class JoinLog:
    """A record of what was joined and what was not. A file is identified by its position."""

    files: set[tuple[int, int]] = field(default_factory=set)  # pairs of primary and secondary
    tools: set[tuple[str, str]] = field(default_factory=set)  # the tools of those pairs
    sampled: list[str] = field(default_factory=list)  # kernels with counters for some launches
    ambiguous: list[str] = field(default_factory=list)  # kernels whose counters fit several rows
    left_over: list[str] = field(default_factory=list)  # kernels whose counters fit no row
    other_programs: set[int] = field(default_factory=set)  # files with no kernel in common

    def note(self, primary: LaunchGroup, secondary: LaunchGroup) -> None:
        self.files |= {(a, b) for a in primary.files for b in secondary.files if a != b}
        if primary.tool != secondary.tool:
            self.tools.add((primary.tool, secondary.tool))


def joined_workloads(
    all_series: Sequence[LaunchSeries],
    kernels: dict[LaunchSeries, str],
    gpus: dict[LaunchSeries, str],
    log: JoinLog,
) -> Iterator[tuple[str, str, Workload]]:
    """Yield each kernel's name, GPU and workloads, in the order of the files."""
    primary_files = _primary_files(all_series, gpus, log)
    alike: dict[tuple[str, str], dict[Any, list[LaunchSeries]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for series in all_series:
        measured = frozenset(series.columns).intersection(KNOWN_ROLES)
        alike[kernels[series], gpus[series]][series.layout.label, measured].append(series)
    for (kernel, gpu), repeats in alike.items():
        groups = sorted(map(LaunchGroup.of, repeats.values()), key=lambda group: group.rank)
        for workload in _join(kernel, groups, primary_files[gpu], log):
            yield kernel, gpu, workload


def _primary_files(
    all_series: Sequence[LaunchSeries], gpus: dict[LaunchSeries, str], log: JoinLog
) -> dict[str, set[tuple[int, TimeQuality]]]:
    """For each GPU, find the files whose launches count, each with the quality of its times."""
    on_gpu = defaultdict(list)
    for series in all_series:
        on_gpu[gpus[series]].append(series)
    primary_files = {}
    for gpu, of_gpu in on_gpu.items():
        best = min(series.timing for series in of_gpu)
        primary_files[gpu] = {(series.file, best) for series in of_gpu if series.timing == best}
        secondaries = [series for series in of_gpu if series.timing != best]
        if not secondaries:
            continue
        # A kernel of a primary file counts, even if all its timestamps are missing.
        timed_sources = {series.source for series in of_gpu if series.timing == best}
        primary_files[gpu] |= {
            (series.file, series.timing) for series in secondaries if series.source in timed_sources
        }

        # A timed file that shares no function with the primary files is another program's.
        functions = {function_name(series.symbol) for series in of_gpu if series.timing == best}
        related = {series.file for series in of_gpu if function_name(series.symbol) in functions}
        others = {
            series.file for series in secondaries if series.timing == TimeQuality.DISTURBED
        } - related
        primary_files[gpu] |= {(file, TimeQuality.DISTURBED) for file in others}
        log.other_programs |= others
    return primary_files


def _join(
    kernel: str,
    groups: list[LaunchGroup],
    primary_files: set[tuple[int, TimeQuality]],
    log: JoinLog,
) -> list[Workload]:
    """Build one kernel's workloads from its best group, and add the other groups' counters."""

    def is_primary(group: LaunchGroup) -> bool:
        return any((file, group.timing) in primary_files for file in group.files)

    primary, *secondaries = sorted(groups, key=lambda group: not is_primary(group))
    if not is_primary(primary):
        log.left_over.append(kernel)
        return []
    by_shape = []
    for secondary in secondaries:
        if _same_launches(primary, secondary):
            _join_by_order(primary, secondary)
            log.note(primary, secondary)
        else:
            by_shape.append(secondary)
    workloads = workloads_of(primary)
    for secondary in by_shape:
        unmatched = _join_by_shape(kernel, workloads, primary, secondary, log)
        if is_primary(secondary):
            workloads += unmatched
        else:
            log.left_over += [f"{kernel} ({workload.shape.config})" for workload in unmatched]
    return workloads


def _same_launches(primary: LaunchGroup, secondary: LaunchGroup) -> bool:
    """Return whether two groups list the same sequence of launches."""
    if (
        primary.summarised
        or secondary.summarised
        or len(primary.shape_of) != len(secondary.shape_of)
    ):
        return False
    pairs = np.unique(
        primary.shape_of.astype(np.int64) * len(secondary.shapes) + secondary.shape_of
    )
    own, theirs = np.divmod(pairs, len(secondary.shapes))
    return all(
        _fits(primary.shapes[a], secondary.shapes[b]) for a, b in zip(own, theirs, strict=True)
    )


def _fits(first: LaunchShape, second: LaunchShape) -> bool:
    """Return whether two shapes agree in everything that both of them state."""
    if first.labels and second.labels and first.labels != second.labels:
        return False
    return _sides_fit(first.grid, second.grid) and _sides_fit(first.block, second.block)


def _sides_fit(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    if not first or not second:
        return True
    return first == second if len(first) == len(second) else prod(first) == prod(second)


def _join_by_order(primary: LaunchGroup, secondary: LaunchGroup) -> None:
    """Add the secondary group's measurements to the primary's, launch by launch."""
    primary.columns = _transferable(primary.columns, secondary.columns) | primary.columns
    if not any(shape.block or shape.labels or shape.details for shape in primary.shapes):
        primary.shapes = secondary.shapes
        primary.shape_of = secondary.shape_of


def _join_by_shape(
    kernel: str,
    workloads: list[Workload],
    primary: LaunchGroup,
    secondary: LaunchGroup,
    log: JoinLog,
) -> list[Workload]:
    """Add each secondary workload's counters to the one primary workload of its shape.

    Return the secondary workloads that match none.
    """
    by_totals = defaultdict(list)
    for workload in workloads:
        by_totals[workload.shape.totals].append(workload)
    without_shape = [workload for workload in workloads if None in workload.shape.totals]

    matches_of = {}
    for extra in workloads_of(secondary):
        totals = extra.shape.totals
        candidates = workloads if None in totals else by_totals[totals] + without_shape
        matches_of[extra] = [
            workload for workload in candidates if _fits(workload.shape, extra.shape)
        ]
    extras_of = Counter(match for matches in matches_of.values() for match in matches)

    for extra, matches in matches_of.items():
        if not matches:
            continue
        match = matches[0]
        values = _transferable(match.values, extra.values)
        adds_values = not values.keys() <= match.values.keys()
        if len(matches) > 1 or extras_of[match] > 1:
            if adds_values:
                log.ambiguous.append(kernel)
            continue
        if not match.shape.block:
            if extra.values["launches"] < match.values["launches"]:
                log.sampled.append(kernel)
            match.shape = extra.shape._replace(
                labels=match.shape.labels or extra.shape.labels,
                details=match.shape.details or extra.shape.details,
            )
        match.values = values | match.values
        log.note(primary, secondary)
    return [extra for extra, matches in matches_of.items() if not matches]


def _transferable(own: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Select the measurements of ``other`` that also hold for the run that gave ``own``.

    A throughput is rescaled to the time in ``own``, so that it implies the same bytes.
    """
    values = {name: other[name] for name in other if name not in ("launches", "total_time_s")}
    if "time_s" not in own or "time_s" not in other:
        return values
    with np.errstate(all="ignore"):
        slower_by = np.divide(other["time_s"], own["time_s"])
        throughputs = {name: values[name] * slower_by for name in _THROUGHPUTS if name in values}
    return {name: values[name] for name in values if name not in _TIED_TO_THEIR_RUN} | throughputs


def check_joined(
    exports: Sequence[Export],
    kernels: dict[LaunchSeries, str],
    gpus: dict[LaunchSeries, str],
    log: JoinLog,
) -> None:
    """Refuse a file that has counters but no times, if it joins none of the timed files."""
    timed_files = {series.file for series in kernels if series.timing != TimeQuality.NONE}
    joined_files = {secondary for primary, secondary in log.files if primary in timed_files}
    unjoined = {series.file for series in kernels} - timed_files - joined_files
    if not timed_files or not unjoined:
        return
    own = [series for series in kernels if series.file == min(unjoined)]
    timed = [series for series in kernels if series.file in timed_files]
    own_gpus = sorted({gpus[series] for series in own})
    timed_gpus = sorted({gpus[series] for series in timed})
    own_kernels = dict.fromkeys(kernels[series] for series in own)
    timed_kernels = dict.fromkeys(kernels[series] for series in timed)
    if set(own_gpus).isdisjoint(timed_gpus):
        cause = f"they come from {listing(own_gpus)}, and the times from {listing(timed_gpus)}"
    elif own_kernels.keys().isdisjoint(timed_kernels):
        cause = (
            f"its kernels are {listing(own_kernels, 3)}, "
            f"and the timed ones are {listing(timed_kernels, 3)}"
        )
    else:
        cause = "its launches cannot be matched with the timed ones by their shapes or their order"
    raise InputError(
        f"{exports[min(unjoined)].path}: none of its counters join a time: {cause}. "
        "Give the times and the counters of the same launches, of one program on one GPU."
    )


def join_findings(exports: Sequence[Export], log: JoinLog) -> list[Finding]:
    """Report which files were joined, and which counters were not used."""
    findings = []
    for primary, secondary in sorted(log.files)[:_MOST_JOINS_REPORTED]:
        wording = "{secondary} was joined to the launches of {primary}."
        findings.append(
            Finding.of(
                "joined", wording, secondary=exports[secondary].path, primary=exports[primary].path
            )
        )
    for timer, secondary_tool in sorted(log.tools):
        wording = (
            "The files mix tools. Where both saw a workload, its time is {timer}'s, and "
            "{secondary} adds counters."
        )
        findings.append(
            Finding.of("mixed-tools", wording, "warning", timer=timer, secondary=secondary_tool)
        )
    for file in sorted(log.other_programs):
        wording = (
            "{path} has no kernel in common with the traces beside it, so it was taken for another "
            "program, and its launches count too."
        )
        findings.append(Finding.of("other-program", wording, "warning", path=exports[file].path))
    if log.sampled:
        findings.append(
            Finding.of(
                "sampled",
                "The counters and shapes of {kernels:3} come from some of their launches, and "
                "stand for all.",
                advice="If a kernel ran at several sizes, give a trace in place of its summary.",
                kernels=list(dict.fromkeys(log.sampled)),
            )
        )
    if log.ambiguous:
        findings.append(
            _warning_with_all_kernels(
                "unjoined",
                "Counters of {kernels} were not joined: the kernel ran several workloads, and the "
                "files do not show which is which. Collect times and counters for every launch.",
                log.ambiguous,
            )
        )
    if log.left_over:
        findings.append(
            _warning_with_all_kernels(
                "left-over",
                "Counters of {kernels} were left out: no timed kernel, or more than one, has that "
                "name and shape. Profile the same run with both tools, or import the counters "
                "alone to see them.",
                log.left_over,
            )
        )
    return findings


def _warning_with_all_kernels(kind: str, wording: str, kernels: list[str]) -> Finding:
    different = list(dict.fromkeys(kernels))
    whole_list = wording.replace("{kernels}", f"{{kernels:{len(different)}}}")
    return Finding.of(kind, whole_list, "warning", kernels=different)
