"""Read a spec's sources into one table: public datasets, profiler exports, files and DataFrames."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from evalkit._support.errors import InputError, listing, unknown
from evalkit.data.columns import FULL_NAME, KEY, KNOWN_ROLES, TARGET, Target, shape_roles, strictest
from evalkit.data.datasets import dataset_names, read_dataset
from evalkit.data.findings import Finding
from evalkit.data.profilers import import_exports, is_export
from evalkit.data.readers.sheet import Sheet, Source
from evalkit.data.readers.titles import is_size_title
from evalkit.data.readers.user_table import read_user_sheet, to_measurements
from evalkit.data.repeats import with_settings_in_config
from evalkit.data.specifications import resolve_gpus
from evalkit.data.table import CREDITS_ATTRIBUTE, ROLES_ATTRIBUTE, Credit, Measurements, config_from
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.schema import DataSpec, FrameSource, Role

_GRID_AND_BLOCK = ("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z")


def read_sources(
    spec: DataSpec,
    folder: Path,
    catalogue: Catalogue,
    labels: Sequence[str],
    target: Target = TARGET,
) -> Measurements:
    """Read and join every source. If the target is the time, rows that have none are left out.

    The result still has its repeats, and the columns that have no role. ``labels`` are columns that
    the spec uses by name, and that must be kept.
    """
    if len(set(spec.source)) < len(spec.source):
        raise InputError(
            "a source is listed twice, and sources must not overlap. Keep one.", ("source",)
        )
    gpu_of = _gpus_of_files(spec)
    parts: dict[str, Measurements] = {}
    exports: dict[str | None, list[Path]] = {}  # by the GPU that the spec gives them
    for source in spec.source:
        gpu = gpu_of.get(Path(source), spec.gpu)
        if source in dataset_names():
            parts[source] = read_dataset(source, _early_sample(spec))
            continue
        found = source if isinstance(source, FrameSource) else _existing_path(source, folder)
        if isinstance(found, Path) and _is_export(found, spec):
            exports.setdefault(gpu, []).append(found)
        else:
            parts[source] = _read_measured_table(
                found, spec.model_copy(update={"gpu": gpu}), catalogue, labels, target
            )
    if exports and spec.columns and not parts:
        raise InputError(
            "a profiler's export has its columns already. Remove `columns`.", ("columns",)
        )
    # Exports count as one source, since their times and counters are joined.
    for gpu, paths in exports.items():
        data = import_exports(paths, spec.model_copy(update={"gpu": gpu}), catalogue)
        data.frame = data.frame.drop(columns=FULL_NAME, errors="ignore")
        if target.is_time:
            data = _without_untimed_rows(data, listing(paths), "")
        parts[listing(paths)] = data
    joined = _joined(parts)
    joined.target = target
    return joined


def read_table(
    sheet: Sheet,
    spec: DataSpec,
    catalogue: Catalogue,
    labels: Sequence[str],
    *,
    measured: bool = True,
    target: Target = TARGET,
) -> Measurements:
    """Read a user's table, with the roles and credits that ``load_dataset`` left on a DataFrame.

    Rows that are not ``measured`` need no time and no GPU.
    """
    data = to_measurements(sheet, spec, catalogue, labels, measured=measured, target=target)
    if data.frame.empty and measured:
        raise InputError(f"{sheet.path}: has no rows. Add at least one measurement.", ("source",))
    if data.frame.empty:
        raise InputError(f"{sheet.path}: has no rows. Add at least one.")
    if isinstance(sheet.path, FrameSource):
        attributes = sheet.path.frame.attrs
        roles = attributes.get(ROLES_ATTRIBUTE, {})
        data.roles |= {name: role for name, role in roles.items() if name in data.frame}
        data.credits = [Credit(**credit) for credit in attributes.get(CREDITS_ATTRIBUTE, [])]
    return data


def add_missing_config(data: Measurements, label: object, spec: DataSpec) -> None:
    """Build ``config`` from the columns that describe the work, if the table has none."""
    if "config" in data.frame:
        return
    roles = KNOWN_ROLES | shape_roles(data.frame.columns) | data.roles | spec.roles
    names = _config_columns(data.frame, roles)
    data.frame["config"] = config_from(data.frame, names)
    outcome = "it was built from {columns}." if names else "each kernel is one workload."
    wording = "{path} has no `config`, so " + outcome
    data.findings.append(Finding.of("config", wording, path=label, columns=names))


def _early_sample(spec: DataSpec) -> tuple[int, int] | None:
    """Return ``configs_per_kernel`` and its seed, if a dataset's reader may draw the sample.

    It may not if the spec changes the rows that are drawn from, or the roles of their sizes.
    """
    changes_rows = len(spec.source) > 1 or spec.where or spec.require or spec.roles or spec.derive
    if spec.configs_per_kernel is None or changes_rows:
        return None
    return spec.configs_per_kernel, spec.sample_seed


def _gpus_of_files(spec: DataSpec) -> dict[Path, str]:
    """Return the spec's ``gpu_of_file`` by path, refusing a file that is not a source."""
    for name in spec.gpu_of_file:
        if Path(name) not in map(Path, spec.source):
            raise InputError(unknown("source", name, spec.source), ("gpu_of_file", name))
    return {Path(name): gpu for name, gpu in spec.gpu_of_file.items()}


def _existing_path(source: str, folder: Path) -> Path:
    path = folder / Path(source).expanduser()
    if path.exists():
        return path
    if path.suffix:
        raise InputError(
            f"{path}: no such file. Paths in a spec start at the spec's folder.", ("source",)
        )
    hint = "Give a file, or a name from `evalkit list datasets`."
    raise InputError(unknown("dataset", source, dataset_names(), hint), ("source",))


def _is_export(path: Path, spec: DataSpec) -> bool:
    """Return whether to read a file as a profiler's export.

    A spec that names the time's column has the file read as a plain table, whichever tool wrote it.
    """
    return "time_s" not in spec.columns and is_export(path, spec.encoding)


def _read_measured_table(
    source: Source, spec: DataSpec, catalogue: Catalogue, labels: Sequence[str], target: Target
) -> Measurements:
    sheet = read_user_sheet(source, spec)
    data = read_table(sheet, spec, catalogue, labels, target=target)
    if target.is_time:
        data = _without_untimed_rows(data, str(source), sheet.row_noun)
    data.frame = data.frame.reset_index(drop=True)
    data.frame["gpu"], resolved = resolve_gpus(data.frame["gpu"], catalogue, spec.gpu_names)
    data.findings += resolved
    add_missing_config(data, source, spec)
    return data


def _without_untimed_rows(data: Measurements, label: str, row_noun: str) -> Measurements:
    """Remove the rows that have no time, with a warning.

    It names them by ``row_noun`` and number, as in "line 7", or by kernel if ``row_noun`` is empty.
    """
    blank = data.frame["time_s"].isna()
    if blank.all():
        if row_noun:
            fix = "Measure them, or for a forecast give the table to `evalkit predict`."
        else:
            fix = "If these are counters, give the trace of the same program as well."
        raise InputError(f"{label}: no row has a time. {fix}", ("source",))
    if blank.any():
        untimed = data.frame[blank]
        if row_noun:
            which = f"{row_noun} {listing(untimed.index.unique(), 4)}"
        else:
            which = listing(untimed["kernel"].unique(), 4)
        wording = "{path}: left out {rows:,} rows without a time ({which})."
        data.findings.append(
            Finding.of("no-time", wording, "warning", path=label, rows=len(untimed), which=which)
        )
        data.frame = data.frame[~blank]
    return data


def _config_columns(frame: pd.DataFrame, roles: dict[str, Role]) -> list[str]:
    """Return the static columns that tell one kernel's workloads apart."""

    def usable(names: Sequence[str]) -> list[str]:
        return [
            name
            for name in names
            if name in frame and roles.get(name) == "static" and frame[name].count()
        ]

    size = usable(["problem_size"])
    # A column that the GPU alone decides, such as its driver version, does not describe the work.
    by_gpu = frame.groupby("gpu", dropna=False)
    dimensions = shape_roles(frame.columns)
    own = [
        name
        for name in usable([name for name in roles if name not in KNOWN_ROLES])
        if name in dimensions or is_size_title(name) or by_gpu[name].nunique().max() > 1
    ]
    launch = usable(_GRID_AND_BLOCK) or usable(["blocks", "threads_per_block"])
    amounts = [] if size else usable(["flops", "bytes"])
    return [*size, *own, *usable(["precision"]), *launch, *amounts]


def _joined(by_source: dict[str, Measurements]) -> Measurements:
    """Join the sources' rows, and add any swept clock or power limit to ``config``."""
    parts = list(by_source.values())
    joined = parts[0] if len(parts) == 1 else _concatenated(parts)
    joined.frame, findings = with_settings_in_config(joined.frame)
    joined.findings += findings
    if len(parts) > 1:
        sources = pd.Index(by_source).repeat([len(part.frame) for part in parts])
        _refuse_overlap(joined.frame[[*KEY, "time_s"]].assign(source=sources))
    return joined


def _concatenated(parts: list[Measurements]) -> Measurements:
    frame = pd.concat([part.frame for part in parts], ignore_index=True)
    mixed = frame.columns[frame.dtypes == "object"]
    joined = Measurements(frame.astype(dict.fromkeys(mixed, "str")))
    for part in parts:
        for name, role in part.roles.items():
            joined.roles[name] = strictest([role, joined.roles.get(name, role)])
        joined.findings += part.findings
        joined.credits += part.credits
        joined.timelines += part.timelines
    return joined


def _refuse_overlap(rows: pd.DataFrame) -> None:
    """Refuse a workload that two values of the column ``source`` both measured on one GPU."""
    key = list(KEY)
    rows = rows.drop_duplicates([*key, "source"])
    overlapping = rows[rows.duplicated(key, keep=False)]
    if overlapping.empty:
        return
    (kernel, config, gpu), alike = next(iter(overlapping.groupby(key, sort=False)))
    holders = " and ".join(alike["source"])
    is_copy = alike["time_s"].duplicated().any()
    copy = ", with the same time, so one is probably a copy" if is_copy else ""
    raise InputError(
        f'{holders} both measure "{kernel}" ({config}) on {gpu}{copy}. Sources must not overlap: '
        "keep one, or put the rows in one file to have them merged as repeats. If they are from "
        "different GPUs, say which with `gpu_of_file`.",
        ("source",),
    )
