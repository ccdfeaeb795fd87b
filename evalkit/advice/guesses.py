"""Guess the ``data`` section of a spec from the tables alone.

Every command makes the safe guesses: the kernel, and which columns describe the work. Only
``evalkit init`` also guesses the GPU and the column of times, since the user then reviews them. The
unit of the times is never guessed.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.errors import listing
from evalkit.advice.roles import Exclusion, exclude_columns, holds_precisions, separates_workloads
from evalkit.data.columns import FULL_NAME, KNOWN_ROLES, WORK, shape_roles
from evalkit.data.findings import Finding
from evalkit.data.profilers import is_export
from evalkit.data.readers.columns import (
    average_titles,
    find_unit_column,
    fractional_titles,
    gpu_titles,
    is_imported_table,
    kernel_candidates,
    states_time_unit,
    time_candidates,
    wide_time_titles,
)
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.readers.sheet import Sheet, Source
from evalkit.data.readers.titles import find_title, match_title, title_key, titles_for, words_of
from evalkit.data.readers.user_table import UNFILLED, read_user_sheet, to_measurements
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.schema import DataSpec, FrameSource

_SAMPLED_NAMES = 50  # values of a column, or words of a line, that are tried as a GPU's name
_MAX_GPU_NAME_WORDS = 5
_STATIC_REASON = "it seems to describe the work, and to be known before a run"
_SIZE_KEYS = ("size", "inputsize", "elements", "numelements", "nelements", "numel", "length", "n")


@dataclass
class Guesses:
    """The keys of a spec's ``data``, with the reasons for those that were guessed.

    Attributes
    ----------
    keys : dict
    reasons : dict
        The reason for each guess, by its section and name, such as ``("columns", "kernel")``.
    risky : list
        The sections and names of the guesses that, if wrong, would make every number wrong.
    excluded : dict
        Why each of the table's other columns has no role.
    """

    keys: dict[str, Any] = field(default_factory=dict)
    reasons: dict[tuple[str, str], str] = field(default_factory=dict)
    risky: list[tuple[str, str]] = field(default_factory=list)
    excluded: dict[str, Exclusion] = field(default_factory=dict)

    def add(self, section: str, name: str, value: Any, reason: str, *, risky: bool = False) -> None:
        """Guess that ``name`` has this value, in a section such as ``columns``."""
        self.keys[section] = self.keys.get(section, {}) | {name: value}
        self.reasons[section, name] = reason
        if risky:
            self.risky.append((section, name))

    def lacks_unit(self) -> bool:
        """Whether the user must still fill in the unit of the times."""
        times = self.keys.get("wide") or self.keys.get("columns", {}).get("time_s")
        return isinstance(times, dict) and times.get("unit") == UNFILLED

    def provisional_spec(self) -> DataSpec:
        """Make a spec that loads the table even before the user has filled in a unit.

        Such times are read as seconds. They may be compared with each other, but never shown.
        """
        spec = DataSpec(**self.keys)
        if self.lacks_unit():
            spec.drop = []
            if spec.wide:
                spec.wide.unit = "s"
            else:
                spec.columns["time_s"].unit = None
        return spec

    def findings(self) -> list[Finding]:
        """Describe the guesses in a notice, for a command that acts on them."""
        columns = self.keys.get("columns", {})
        guessed = [f'"{title}" as `{name}`' for name, title in columns.items() if name != "config"]
        guessed += [f'"{name}" as static' for name in self.keys.get("roles", {})]
        guessed += [
            f'"{name}" as measured, so no model sees it'
            for name, reason in self.excluded.items()
            if reason is Exclusion.FOLLOWS_TIME
        ]
        if not guessed:
            return []
        advice = "`evalkit init` writes these into a spec that you can correct."
        return [Finding.of("guesses", "Guessed: {guesses:20}.", advice=advice, guesses=guessed)]


def guess_data_spec(
    sources: Sequence[Source],
    gpu: str | None = None,
    *,
    for_review: bool = False,
    stated: Mapping[str, Any] | None = None,
) -> Guesses:
    """Guess the ``data`` section for these files or DataFrames. Exports need no guesses.

    Parameters
    ----------
    sources : sequence
        The titles are taken from the first table, and the values from all.
    gpu : str, optional
        The GPU of the tables that name none.
    for_review : bool, default False
        Whether to make the risky guesses too, which the user must check in a written spec.
    stated : mapping, optional
        The keys that the user gave.
    """
    names = list(map(_source_name, sources))
    guesses = Guesses({"source": names[0] if len(names) == 1 else names, **(stated or {})})
    if gpu:
        guesses.keys["gpu"] = gpu
    spec = DataSpec(**guesses.keys)
    sheets = {
        name: read_user_sheet(source, spec)
        for name, source in zip(names, sources, strict=True)
        if isinstance(source, FrameSource) or not is_export(source, spec.encoding)
    }
    if not sheets:
        return guesses
    catalogue = load_catalogue(Path(spec.gpus) if spec.gpus else None)
    first = next(iter(sheets.values()))
    if for_review and not is_imported_table(first.titles):
        _guess_gpu_column(first, spec, catalogue, guesses)
        _guess_kernel_for_review(first, spec, catalogue, guesses)
        _guess_times(first, spec, catalogue, guesses)
        _guess_gpus_of_files(sheets, catalogue, guesses)
    else:
        _guess_kernel(first, spec, catalogue, guesses)

    spec = guesses.provisional_spec()
    frames = []
    for name, sheet in sheets.items():
        file_spec = spec.model_copy(update={"gpu": spec.gpu_of_file.get(name, spec.gpu)})
        frames.append(to_measurements(sheet, file_spec, catalogue).frame.dropna(subset="time_s"))
    rows = pd.concat(frames)[frames[0].columns]
    if for_review:
        _guess_gpu_names(rows["gpu"].unique(), catalogue, guesses)
    if len(rows):
        _guess_own_columns(rows, first.titles, guesses)
    return guesses


def _source_name(source: Source) -> str:
    """Return a spec's ``source``. A path with no suffix is made absolute, or it names a dataset."""
    if isinstance(source, FrameSource):
        return source
    return str(source if source.suffix else source.absolute())


def _choose_column(guesses: Guesses, name: str, titles: list[str], reason: str) -> None:
    """Guess the first of ``titles`` as the column ``name``, and list the others in the reason."""
    if titles and titles[0] != name:
        others = f"; it could also be {listing(titles[1:], 3)}" if titles[1:] else ""
        guesses.add("columns", name, titles[0], reason + others)


def _guess_kernel(sheet: Sheet, spec: DataSpec, catalogue: Catalogue, guesses: Guesses) -> None:
    """Take the first text column that varies as the kernel, if nothing else names the kernels."""
    titles = sheet.titles
    is_wide = spec.wide or (len(wide_time_titles(sheet)) > 1 and not titles_for("time_s", titles))
    if is_wide and not gpu_titles(titles, spec, catalogue):
        return
    if titles_for("kernel", titles) or titles_for("operator", titles):
        return
    texts = _non_gpu_texts(sheet, spec, catalogue)
    varying = [title for title in texts if sheet.cells[title].nunique() > 1]
    _choose_column(guesses, "kernel", varying, "the first column of text")


def _guess_kernel_for_review(
    sheet: Sheet, spec: DataSpec, catalogue: Catalogue, guesses: Guesses
) -> None:
    """Name the kernel's column in the spec, even if its title is known or its text is constant."""
    if titled := titles_for("kernel", sheet.titles):
        _choose_column(guesses, "kernel", titled, "by its title")
    elif not titles_for("operator", sheet.titles):
        texts = _non_gpu_texts(sheet, spec, catalogue)
        texts.sort(key=lambda title: sheet.cells[title].nunique() < 2)
        _choose_column(guesses, "kernel", texts, "the first column of text")


def _non_gpu_texts(sheet: Sheet, spec: DataSpec, catalogue: Catalogue) -> list[str]:
    texts = kernel_candidates(sheet, spec)
    return [title for title in texts if not _holds_gpus(sheet.cells[title], catalogue)]


def _holds_gpus(column: pd.Series, catalogue: Catalogue) -> bool:
    """Whether a third or more of a column's values are known GPUs. One may be so by chance."""
    is_gpu = [bool(catalogue.candidates(str(name))) for name in column.unique()[:_SAMPLED_NAMES]]
    return any(is_gpu) and 3 * sum(is_gpu) >= len(is_gpu)


def _guess_gpu_column(sheet: Sheet, spec: DataSpec, catalogue: Catalogue, guesses: Guesses) -> None:
    if spec.gpu:
        return
    titled = titles_for("gpu", sheet.titles)
    candidates = (*titled, *kernel_candidates(sheet, spec))
    if with_gpus := [title for title in candidates if _holds_gpus(sheet.cells[title], catalogue)]:
        _choose_column(guesses, "gpu", with_gpus, "it holds names of GPUs")
    else:
        _choose_column(guesses, "gpu", titled, "by its title")


def _guess_gpus_of_files(sheets: dict[str, Sheet], catalogue: Catalogue, guesses: Guesses) -> None:
    """Add ``gpu_of_file`` for tables whose GPU is named only above the header or in the path."""
    keys = guesses.keys
    if any("gpu" in section for section in (keys, keys.get("columns", {}), keys.get("wide", {}))):
        return
    for source, sheet in sheets.items():
        if titles_for("gpu", sheet.titles):
            continue
        places = {"the lines above the header": sheet.preamble, "its name": [Path(source).stem]}
        for place, lines in places.items():
            if gpu := _find_gpu_name(lines, catalogue):
                reason = f"the GPU, which is from {place}"
                guesses.add("gpu_of_file", source, gpu, reason, risky=True)
                break


def _find_gpu_name(lines: list[str], catalogue: Catalogue) -> str | None:
    """Find the longest run of words that names a GPU. A bare number such as 4090 does not count."""
    words = [words_of(line)[:_SAMPLED_NAMES] for line in lines]
    for length in range(_MAX_GPU_NAME_WORDS, 0, -1):
        for line in words:
            for start in range(len(line) - length + 1):
                phrase = " ".join(line[start : start + length])
                if re.search(r"[A-Za-z] ?\d", phrase) and (known := catalogue.candidates(phrase)):
                    return known[0] if len(known) == 1 else phrase
    return None


def _guess_gpu_names(names: Iterable[str], catalogue: Catalogue, guesses: Guesses) -> None:
    """Add ``gpu_names`` for each name that could mean several GPUs, such as A100."""
    for name in names:
        first, *others = catalogue.candidates(name) or [name]
        if others:
            reason = f"the model, which could also be {listing(others)}"
            guesses.add("gpu_names", name, first, reason, risky=True)


def _guess_times(sheet: Sheet, spec: DataSpec, catalogue: Catalogue, guesses: Guesses) -> None:
    """Guess the column of times, or a wide table's several, from the strongest evidence found."""
    numeric = [title for title in sheet.titles if sheet.is_numeric(title) or sheet.has_units(title)]
    if titled := titles_for("time_s", sheet.titles):
        _add_time(sheet, titled, guesses)
    elif len(gpus := gpu_titles(numeric, spec, catalogue)) > 1:
        _add_wide_times(sheet, "gpu", gpus, guesses)
    elif len(wide := wide_time_titles(sheet)) > 1:
        _add_wide_times(sheet, "kernel", wide, guesses)
    elif averages := average_titles(candidates := time_candidates(sheet)):
        _add_wide_times(sheet, "kernel", averages, guesses)
    elif candidates := candidates or _median_of_percentiles(fractional_titles(sheet)):
        _add_time(sheet, candidates, guesses)
    elif len(fractions := fractional_titles(sheet)) > 1:
        _add_wide_times(sheet, "kernel", fractions, guesses)
    elif fractions:
        _add_time(sheet, fractions, guesses)


def _median_of_percentiles(titles: list[str]) -> list[str]:
    """Pick ``y_50`` if the titles are all percentiles of one thing, like ``y_20`` and ``y_50``."""
    stems = {re.sub(r"(?<=\D)\d\d?$", "", title) for title in titles}
    return [title for title in titles if len(stems) == 1 and re.search(r"\D50$", title)]


def _add_time(sheet: Sheet, titles: list[str], guesses: Guesses) -> None:
    title = titles[0]
    # A column of units is trusted only for a column whose title says that it is the time.
    has_unit_column = match_title(title) and find_unit_column(sheet, title) is not None
    if states_time_unit(sheet, title) or has_unit_column:
        _choose_column(guesses, "time_s", titles, "its unit is in the file")
    else:
        origin = {"from": title, "unit": UNFILLED}
        guesses.add("columns", "time_s", origin, _ask_for_unit(sheet, [title]), risky=True)


def _add_wide_times(sheet: Sheet, key: str, titles: list[str], guesses: Guesses) -> None:
    what = "a GPU" if key == "gpu" else "a kernel"
    unitless = [title for title in titles if not states_time_unit(sheet, title)]
    if not unitless:
        guesses.add("wide", key, titles, f"each holds the times of {what}")
        return
    guesses.add("wide", key, unitless, f"that each holds the times or rates of {what}", risky=True)
    guesses.add("wide", "unit", UNFILLED, _ask_for_unit(sheet, unitless), risky=True)


def _ask_for_unit(sheet: Sheet, titles: list[str]) -> str:
    """Word the comment that asks for the unit of these columns, with a hint from the file."""
    units = find_unit_column(sheet, titles[0])
    if units is not None:
        hint = f"`{units.name}` has {listing(units.dropna().unique(), 4)}; only times are read"
    else:
        median = pd.concat([sheet.numbers(title) for title in titles]).median()
        hint = f"the file states none, and the median is {median:.3g}"
    return f"the unit, and fill it in: s, ms, us, ns, or a rate such as GB/s ({hint})"


def _guess_own_columns(rows: pd.DataFrame, titles: list[str], guesses: Guesses) -> None:
    """Guess the precision, the problem size and the static columns, among the user's own."""
    dimensions = list(shape_roles(rows.columns))
    own = [name for name in rows if name not in (*KNOWN_ROLES, FULL_NAME, *dimensions)]
    if is_imported_table(titles):
        configs = " " + " ".join(rows["config"].unique()).lower()
        for axis in [name for name in own if f" {name.lower()}=" in configs]:
            guesses.add("roles", axis, "static", "it is part of `config`")
            own.remove(axis)
    precision = next((name for name in own if holds_precisions(rows[name])), None)
    if precision and "precision" not in rows:
        guesses.add("columns", "precision", precision, "it holds number formats")
        rows = rows.rename(columns={precision: "precision"})
        own.remove(precision)

    guesses.excluded = exclude_columns(rows, own)
    static = [name for name in own if name not in guesses.excluded]
    for name, reason in guesses.excluded.items():
        if reason is Exclusion.FOLLOWS_TIME and separates_workloads(rows, static, name):
            _add_config(rows, titles, [*dimensions, *static, name], guesses)
            break
    size = None if "problem_size" in rows else _find_problem_size(rows, static)
    for name in static:
        if name == size:
            guesses.add("columns", "problem_size", name, "by its title")
        else:
            guesses.add("roles", name, "static", _STATIC_REASON)


def _add_config(rows: pd.DataFrame, titles: list[str], own: list[str], guesses: Guesses) -> None:
    """Build ``config`` from evalkit's columns of work and from ``own``, whose last has no role.

    That keeps different workloads from being merged, without making that column a feature.
    """
    guessed = guesses.keys.get("columns", {})
    parts = [
        guessed.get(name) or next(iter(titles_for(name, titles)), None)
        for name in WORK
        if name in rows
    ]
    parts += [find_title(name, titles) for name in own]
    reason = f"only `{own[-1]}` tells some workloads apart"
    guesses.add("columns", "config", list(filter(None, parts)), reason)


def _find_problem_size(rows: pd.DataFrame, static: list[str]) -> str | None:
    numeric = [name for name in static if pd.api.types.is_numeric_dtype(rows[name])]
    for name in numeric:
        # Beside other numbers, `n` is only one dimension of several.
        if title_key(name) in _SIZE_KEYS and (title_key(name) != "n" or len(numeric) == 1):
            return name
    return None
