"""Identification of the GPU that each launch ran on, from its name or from its specifications."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit.data.findings import Finding, Level
from evalkit.data.profilers._export import IMPLIED_BANDWIDTH, ReportedGpu
from evalkit.data.profilers._workloads import LaunchSeries
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import FLOPS_PER_FMA, HZ_PER_MHZ
from evalkit.hardware.precisions import PRECISIONS

_GENERIC_NAME = re.compile(
    r"(AMD )?Radeon( ?\(TM\))? Graphics|(NVIDIA )?Graphics Device|Device [0-9a-f]{4}|gfx\w+",
    re.IGNORECASE,
)
_CHIP_FACTS = ("vendor", "compute_capability", "sm_count")
_CATALOGUE_FACTS = (*_CHIP_FACTS, "clock_mhz", "bandwidth_gb_s", "l2_mib")
_SAME_BANDWIDTH = 0.08  # the share by which an export's peak may differ from the catalogue's
_SAME_MEMORY = 0.15  # error correction and the driver reserve up to an eighth of it
_MOST_DESKTOP_MEMORY_GIB = 48
# Such a card has another's chip, at a lower clock or with only a part of it.
_SLOWER_VARIANT = re.compile(r"laptop|mobile|max-?q|\bmig\b", re.IGNORECASE)


@dataclass
class GpuSpecification:
    """The specifications of one GPU that come from the exports, not from the catalogue."""

    facts: dict[str, Any] = field(default_factory=dict)
    flops_per_cycle: dict[str, float] = field(default_factory=dict)

    def columns(self, measured_clock_mhz: float | None) -> dict[str, Any]:
        """Return the GPU's columns for a row, with its peaks at the clock that was measured."""
        columns = dict(self.facts)
        clock_mhz = measured_clock_mhz or columns.get("clock_mhz")
        for name, flops in self.flops_per_cycle.items():
            precision = PRECISIONS.get(name)
            if name == "fp32" and "sm_count" in columns:
                columns["fp32_lanes_per_sm"] = flops / FLOPS_PER_FMA / columns["sm_count"]
            elif precision and precision.rating and clock_mhz:
                columns[precision.rating] = flops * clock_mhz * HZ_PER_MHZ / precision.unit
        return columns


class GpuResolver:
    """Decides the name and specifications of each GPU that the exports report.

    ``gpu`` is the user's ``--gpu``: it names the GPUs that the files do not name, or the only one
    that they do. ``names`` is the spec's ``gpu_names``. Each decision is recorded in ``findings``.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        gpu: str | None,
        names: dict[str, str],
        all_series: Sequence[LaunchSeries],
    ) -> None:
        self.findings: list[Finding] = []
        self._catalogue = catalogue
        self._table = catalogue.table
        self._given_name = gpu
        self._names = names
        self._series: dict[ReportedGpu, list[LaunchSeries]] = defaultdict(list)
        for series in all_series:
            self._series[series.gpu].append(series)

    def name_all(self, listed: Sequence[ReportedGpu]) -> dict[ReportedGpu, str]:
        """Name the GPU of every launch, and those ``listed`` in a file without a launch."""
        reported = list(dict.fromkeys([*self._series, *listed]))
        names = {gpu: self._name_from_option(gpu) for gpu in self._covered_by_option(reported)}
        named = [gpu for gpu in reported if gpu not in names and not _is_unnamed(gpu)]
        names |= {gpu: self._resolved(str(gpu.name)) for gpu in named if self._is_listed(gpu)}
        for gpu in named:
            if gpu not in names:
                names[gpu] = self._name_unlisted(gpu, names)

        # Those with the most facts go first, so that the others can be matched to them.
        examples = dict(names)
        unnamed = [gpu for gpu in reported if gpu not in names]
        for gpu in sorted(unnamed, key=lambda gpu: (-len(_description(gpu)), str(gpu))):
            alike = {
                name for other, name in examples.items() if self._may_be_same(gpu, other, name)
            }
            if len(alike) == 1:
                names[gpu] = alike.pop()
                wording = "A file names no GPU, and was taken to be from {gpu}, like the others."
                self._note(wording, gpu=names[gpu])
            else:
                names[gpu] = examples[gpu] = self._name_from_facts(gpu)

        for gpu, name in names.items():
            if not self._could_be(gpu, name):
                wording = (
                    "The export's device ({facts}) does not match the catalogue's {gpu}. Check the "
                    "name. Where they differ, the export's count of SMs is used."
                )
                self._note(wording, "warning", facts=_description(gpu), gpu=name)
        return names

    def specifications(self, names: dict[ReportedGpu, str]) -> dict[str, GpuSpecification]:
        """Collect each GPU's specifications, by name.

        For a GPU in the catalogue, only a different number of SMs is taken from the export.
        """
        specifications: dict[str, GpuSpecification] = defaultdict(GpuSpecification)
        for gpu, name in names.items():
            specification = specifications[name]
            if name not in self._table.index:
                specification.facts |= self._facts(gpu)
                specification.flops_per_cycle |= dict(gpu.flops_per_cycle)
            elif gpu.sm_count and gpu.sm_count != self._table.at[name, "sm_count"]:
                specification.facts["sm_count"] = gpu.sm_count
        return specifications

    def _facts(self, gpu: ReportedGpu) -> dict[str, Any]:
        """Describe a GPU from its export, and from the catalogue's GPUs of its capability."""
        facts = {name: getattr(gpu, name) for name in _CATALOGUE_FACTS}
        implied_gb_s = self._implied_bandwidth(gpu)
        if implied_gb_s and not gpu.bandwidth_gb_s:
            facts["bandwidth_gb_s"] = round(implied_gb_s, 0)
        relatives = self._table[self._table["compute_capability"] == (gpu.compute_capability or 0)]
        if len(relatives):
            usual = relatives[["architecture", "fp32_lanes_per_sm"]].mode().iloc[0]
            facts |= {str(name): value for name, value in usual.dropna().items()}
        return {name: value for name, value in facts.items() if value}

    def _implied_bandwidth(self, gpu: ReportedGpu) -> float | None:
        implied = [
            series.column(IMPLIED_BANDWIDTH)
            for series in self._series[gpu]
            if IMPLIED_BANDWIDTH in series.columns
        ]
        return float(np.nanmedian(np.concatenate(implied))) if implied else None

    def _covered_by_option(self, reported: list[ReportedGpu]) -> list[ReportedGpu]:
        """Return the GPUs that ``--gpu`` names. It is an error if they differ from each other."""
        if not self._given_name:
            return []
        unnamed = list(filter(_is_unnamed, reported))
        spellings = sorted({str(gpu.name) for gpu in reported})
        if not unnamed and len(spellings) > 1:
            raise InputError(f"the files name their GPUs ({listing(spellings)}). Leave out `gpu`.")
        given = unnamed or reported
        if not all(_agrees(first, second) for first in given for second in given):
            kinds = "; ".join(dict.fromkeys(map(_description, given)))
            raise InputError(
                f"the files come from different GPUs ({kinds}). Import each by itself, with "
                "`--gpu`."
            )
        return given

    def _name_from_option(self, gpu: ReportedGpu) -> str:
        name = self._resolved(str(self._given_name))
        own = self._catalogue.candidates(gpu.name or "")
        if len(own) == 1 and own[0] != name:
            wording = 'The export says that it ran on "{own}". It is labelled {gpu}, as asked.'
            self._note(wording, "warning", own=gpu.name, gpu=name)
        return name

    def _may_be_same(self, gpu: ReportedGpu, other: ReportedGpu, name: str) -> bool:
        """Return whether a GPU with no name may be ``other``, which is called ``name``.

        A file of counters usually comes from the same GPU as the trace beside it. A second file of
        the same layout is as likely to come from another GPU, so it must show a matching chip.
        """
        own_layouts = {series.layout.label for series in self._series[gpu]}
        is_same_kind = any(series.layout.label in own_layouts for series in self._series[other])
        has_evidence = gpu.compute_capability or gpu.sm_count
        if not gpu.vendor or (is_same_kind and not has_evidence):
            return False
        return _agrees(gpu, other) and self._could_be(gpu, name)

    def _could_be(self, gpu: ReportedGpu, name: str) -> bool:
        """Return whether the catalogue's GPU of this name, if any, has the reported chip."""
        return name not in self._table.index or _agrees(gpu, self._table.loc[name])

    def _resolved(self, spelling: str) -> str:
        """Apply ``gpu_names`` and the catalogue's aliases to a name."""
        spelling = unicodedata.normalize("NFC", spelling)
        wanted = self._names.get(spelling, spelling)
        name = self._catalogue.resolve(wanted) or wanted
        if name != spelling:
            self._note('GPU names: "{spelling}" is {gpu}.', spelling=spelling, gpu=name)
        return name

    def _is_listed(self, gpu: ReportedGpu) -> bool:
        """Return whether the GPU's name alone identifies it."""
        return gpu.name in self._names or len(self._catalogue.candidates(str(gpu.name))) == 1

    def _name_unlisted(self, gpu: ReportedGpu, names: dict[ReportedGpu, str]) -> str:
        """Name a GPU whose own name fits no row of the catalogue, or several."""
        taken = {name for other, name in names.items() if other.name != gpu.name}
        match = self._closest_listed(gpu)
        if match is None or match in taken:  # two cards' times must not be merged as repeats
            return self._resolved(str(gpu.name))
        self._note(
            '"{own}" was taken to be the catalogue\'s {gpu}, which fits the export ({facts}).',
            advice="If it is another, name it with `--gpu`.",
            own=gpu.name,
            gpu=match,
            facts=_description(gpu),
        )
        return match

    def _closest_listed(self, gpu: ReportedGpu) -> str | None:
        """Find the catalogue's GPU with the same chip and memory system, if that is clear."""
        name = str(gpu.name)
        candidates = self._catalogue.candidates(name)
        bandwidth = gpu.bandwidth_gb_s or self._implied_bandwidth(gpu)
        describes_itself = gpu.clock_mhz and bandwidth and not candidates
        if not gpu.sm_count or describes_itself or _SLOWER_VARIANT.search(name):
            return None
        fitting = [
            row
            for row in self._catalogue_matches(gpu, bandwidth)
            if not candidates or row in candidates
        ]
        shared_words = {row: len(_words(name) & _words(row)) for row in fitting}
        most = max(shared_words.values(), default=0)
        rows = self._table.loc[[row for row in fitting if shared_words[row] == most]]
        if rows.empty or not (most or _memory_identifies(gpu)):
            return None
        if rows["bandwidth_gb_s"].max() > (1 + _SAME_BANDWIDTH) * rows["bandwidth_gb_s"].min():
            return None
        # With no clock stated, the fastest is taken: it makes no measured time look impossible.
        clock_mhz = gpu.clock_mhz or rows["clock_mhz"].max()
        return str((rows["clock_mhz"] - clock_mhz).abs().idxmin())

    def _name_from_facts(self, gpu: ReportedGpu) -> str:
        """Name an unnamed GPU after the only catalogue row that fits, or else "unnamed GPU"."""
        if gpu.name in self._names:
            return self._resolved(str(gpu.name))
        bandwidth = gpu.bandwidth_gb_s or self._implied_bandwidth(gpu)
        fitting = self._catalogue_matches(gpu, bandwidth)
        facts = _description(gpu)
        if len(fitting) == 1 and bandwidth and gpu.sm_count and gpu.compute_capability:
            wording = (
                "The export names no GPU. Of the catalogue, only {gpu} fits it ({facts}, "
                "{bandwidth:.0f} GB/s)."
            )
            self._note(wording, gpu=fitting[0], facts=facts, bandwidth=bandwidth)
            return fitting[0]
        if len(fitting) == 1 and _memory_identifies(gpu):
            wording = (
                "The export names no GPU. Of the catalogue, only {gpu} fits it ({facts}, "
                "{memory:.0f} GiB)."
            )
            self._note(wording, gpu=fitting[0], facts=facts, memory=gpu.memory_gib)
            return fitting[0]
        name = f"unnamed GPU ({facts})" if facts else "unnamed GPU"
        wording = 'The export does not say which GPU it ran on, so it is "{gpu}".'
        if fitting:
            wording += " It could be {fitting:8}."
        advice = "Name it with `--gpu`, or with `gpu` in the spec's `data`."
        self._note(wording, "warning", advice=advice, gpu=name, fitting=fitting)
        return self._names.get(name, name)

    def _catalogue_matches(self, gpu: ReportedGpu, bandwidth_gb_s: float | None) -> list[str]:
        """List the catalogue's GPUs that have the reported chip, bandwidth and memory."""
        if not gpu.sm_count and not gpu.compute_capability:
            return []
        rows = self._table
        if bandwidth_gb_s:
            rows = rows[(bandwidth_gb_s / rows["bandwidth_gb_s"] - 1).abs() < _SAME_BANDWIDTH]
        if gpu.memory_gib:
            rows = rows[~((gpu.memory_gib / rows["memory_gib"] - 1).abs() > _SAME_MEMORY)]
        return [str(row.Index) for row in rows.itertuples() if _agrees(gpu, row)]

    def _note(self, wording: str, level: Level = "notice", **fields: Any) -> None:
        self.findings.append(Finding.of("gpu-names", wording, level, **fields))


def _is_unnamed(gpu: ReportedGpu) -> bool:
    return gpu.name is None or _GENERIC_NAME.fullmatch(gpu.name) is not None


def _memory_identifies(gpu: ReportedGpu) -> bool:
    """Return whether SMs and memory identify a GPU. Desktop cards need a capability too."""
    if not gpu.sm_count or not gpu.memory_gib:
        return False
    return bool(gpu.compute_capability) or gpu.memory_gib > _MOST_DESKTOP_MEMORY_GIB


def _words(name: str) -> set[str]:
    """Split a GPU's name into the words that tell cards apart, such as v100, sxm and 32gb."""
    return set(re.findall(r"sxm|pcie|nvl|[a-z]*\d+[a-z]*", name.lower()))


def _agrees(gpu: ReportedGpu, other: Any) -> bool:
    """Return whether a GPU has the chip of another, or of a catalogue row, as far as is known."""
    pairs = ((getattr(gpu, name), getattr(other, name)) for name in _CHIP_FACTS)
    return all(pd.isna(own) or pd.isna(theirs) or own == theirs for own, theirs in pairs)


def _description(gpu: ReportedGpu) -> str:
    facts = [gpu.vendor] if gpu.vendor else []
    if gpu.compute_capability:
        facts.append(f"compute capability {gpu.compute_capability}")
    if gpu.sm_count:
        facts.append(f"{gpu.sm_count:.0f} SMs")
    return ", ".join(facts)
