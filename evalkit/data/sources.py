"""The rows of a spec's sources, as one table: datasets, exports, files and DataFrames."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from evalkit._support.errors import InputError, listing, unknown
from evalkit.data.columns import FULL_NAME, KEY, KNOWN_ROLES
from evalkit.data.datasets import dataset_names, read_dataset
from evalkit.data.findings import Finding
from evalkit.data.profilers import import_exports, is_export
from evalkit.data.readers.sheet import Source
from evalkit.data.readers.titles import names_work
from evalkit.data.readers.user_table import measurements_of, read_user_sheet
from evalkit.data.roles import shape_roles, strictest
from evalkit.data.settings import with_settings_in_config
from evalkit.data.specifications import resolve_gpus
from evalkit.data.table import CREDITS_ATTRIBUTE, ROLES_ATTRIBUTE, Credit, Measurements, config_from
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.data import DataSpec, FrameSource, Role

_GRID_AND_BLOCK = ("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z")


def read_sources(
    spec: DataSpec, folder: Path, catalogue: Catalogue, labels: Sequence[str]
) -> Measurements:
    """The rows that have a time, with repeats and columns without a role still there."""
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
            parts[source] = read_dataset(source)
            continue
        found = source if isinstance(source, FrameSource) else _path(source, folder)
        if isinstance(found, Path) and _holds_launches(found, spec):
            exports.setdefault(gpu, []).append(found)
        else:
            parts[source] = _table(found, spec.model_copy(update={"gpu": gpu}), catalogue, labels)
    if exports and spec.columns and not parts:
        raise InputError(
            "a profiler's export has its columns already. Remove `columns`.", ("columns",)
        )
    # Exports count as one source, since their times and counters are joined.
    for gpu, paths in exports.items():
        data = import_exports(paths, spec.model_copy(update={"gpu": gpu}), catalogue)
        data.frame = data.frame.drop(columns=FULL_NAME, errors="ignore")
        parts[listing(paths)] = _timed(data, listing(paths), "")
    return _joined(parts)


def name_workloads(data: Measurements, label: object, spec: DataSpec) -> None:
    """Give a table that has no ``config`` one, from the columns that describe the work."""
    if "config" in data.frame:
        return
    roles = KNOWN_ROLES | shape_roles(data.frame.columns) | data.roles | spec.roles
    names = _describing_work(data.frame, roles)
    data.frame["config"] = config_from(data.frame, names)
    outcome = "it was built from {columns}." if names else "each kernel is one workload."
    wording = "{path} has no `config`, so " + outcome
    data.findings.append(Finding.of("config", wording, path=label, columns=names))


def _gpus_of_files(spec: DataSpec) -> dict[Path, str]:
    for name in spec.gpu_of_file:
        if Path(name) not in map(Path, spec.source):
            raise InputError(unknown("source", name, spec.source), ("gpu_of_file", name))
    return {Path(name): gpu for name, gpu in spec.gpu_of_file.items()}


def _path(source: str, folder: Path) -> Path:
    path = folder / Path(source).expanduser()
    if path.exists():
        return path
    if path.suffix:
        raise InputError(
            f"{path}: no such file. Paths in a spec start at the spec's folder.", ("source",)
        )
    hint = "Give a file, or a name from `evalkit list datasets`."
    raise InputError(unknown("dataset", source, dataset_names(), hint), ("source",))


def _holds_launches(path: Path, spec: DataSpec) -> bool:
    """A spec that says where the time is has the file read as a plain table, whoever wrote it."""
    return "time_s" not in spec.columns and is_export(path, spec.encoding)


def _table(
    source: Source, spec: DataSpec, catalogue: Catalogue, labels: Sequence[str]
) -> Measurements:
    sheet = read_user_sheet(source, spec)
    data = measurements_of(sheet, spec, catalogue, labels)
    if data.frame.empty:
        raise InputError(f"{source}: has no rows. Add at least one measurement.", ("source",))
    if isinstance(source, FrameSource):
        carried = source.frame.attrs.get(ROLES_ATTRIBUTE, {})
        data.roles |= {name: role for name, role in carried.items() if name in data.frame}
        data.credits = [Credit(**one) for one in source.frame.attrs.get(CREDITS_ATTRIBUTE, [])]
    data = _timed(data, str(source), sheet.row_noun)
    data.frame = data.frame.reset_index(drop=True)
    data.frame["gpu"], resolved = resolve_gpus(data.frame["gpu"], catalogue, spec.gpu_names)
    data.findings += resolved
    name_workloads(data, source, spec)
    return data


def _timed(data: Measurements, label: str, row_noun: str) -> Measurements:
    """The rows that have a time. The others are named by their ``row_noun``, or else by kernel."""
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


def _describing_work(frame: pd.DataFrame, roles: dict[str, Role]) -> list[str]:
    """The static columns that tell one kernel's workloads apart, and are the same on every GPU."""

    def usable(names: Sequence[str]) -> list[str]:
        return [
            name
            for name in names
            if name in frame and roles.get(name) == "static" and frame[name].count()
        ]

    size = usable(["problem_size"])
    # A column that the GPU alone decides, such as its power limit, does not describe the work.
    by_gpu = frame.groupby("gpu", dropna=False)
    dimensions = shape_roles(frame.columns)
    own = [
        name
        for name in usable([name for name in roles if name not in KNOWN_ROLES])
        if name in dimensions or names_work(name) or by_gpu[name].nunique().max() > 1
    ]
    launch = usable(_GRID_AND_BLOCK) or usable(["blocks", "threads_per_block"])
    amounts = [] if size else usable(["flops", "bytes"])
    return [*size, *own, *usable(["precision"]), *launch, *amounts]


def _joined(by_source: dict[str, Measurements]) -> Measurements:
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
