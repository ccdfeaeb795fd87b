"""Read what `predict` is given: measured workloads, and shapes that have no time."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, under
from evalkit._support.frames import column
from evalkit.advice.guesses import Guesses, guess_data_spec
from evalkit.advice.roles import holds_precisions
from evalkit.data.checks.outliers import (
    impossible_finding,
    impossible_rows,
    isolated_spike_ratios,
    refuse_many_impossible,
)
from evalkit.data.collectives import is_collective
from evalkit.data.columns import WORKLOAD
from evalkit.data.datasets import dataset_names
from evalkit.data.findings import Finding
from evalkit.data.load import is_measured, load_measurements, prepare_rows
from evalkit.data.profilers import is_export
from evalkit.data.profilers.pytorch import is_host_only_trace
from evalkit.data.readers.columns import fractional_titles, no_time_error
from evalkit.data.readers.model_config import CONFIG_NAME
from evalkit.data.readers.sheet import Sheet, Source
from evalkit.data.readers.titles import titles_for
from evalkit.data.readers.user_table import ONE_KERNEL, read_user_sheet
from evalkit.data.table import ROLES_ATTRIBUTE, Measurements
from evalkit.data.timeline import Timeline
from evalkit.hardware.catalogue import Catalogue
from evalkit.operators.shapes import DIMENSIONS
from evalkit.prediction.assumptions import flag_rows
from evalkit.prediction.estimates import TIMED_SHAPE
from evalkit.prediction.programs import Program, ProgramOptions, read_program
from evalkit.prediction.steps import per_rank
from evalkit.prediction.throughput import recover_work
from evalkit.prediction.timed_runs import Data, add_timed_runs, split_timed_runs
from evalkit.prediction.validation import (
    REQUIRED_SPECIFICATIONS,
    is_specified,
    refuse_unknown_precisions,
    refuse_unread_columns,
)
from evalkit.prediction.work import explain_missing_work, has_work, shape_of, with_operators
from evalkit.spec.loader import Origin, read_document, read_spec
from evalkit.spec.schema import ColumnSpec, DataSpec, FrameSource, Role

# The loader's findings that `predict` words differently, or that matter only to a comparison.
_HIDDEN_FOR_MEASUREMENTS = ("no-peak", "unknown-gpu", "tensor-flops", "clock", "missing-values")
_HIDDEN_FOR_SHAPES = ("columns", "config", "gpu-names", "no-peak", "precision", "unknown-gpu")
_VOCABULARIES = ("tokenizer.json", "vocab.json", "tekken.json")
# For each reason in a spec's `drop`, the loader's warning about such rows when it keeps them.
_OUTLIER_FINDINGS = {"spikes": "spikes", "impossible": "too-fast"}


@dataclass(frozen=True)
class Request:
    """The data to predict, as a spec's ``data`` section.

    ``origin`` locates the spec's lines, if the user gave one. Otherwise ``guesses`` has the keys
    that were guessed from the tables. ``program`` is what a model's configuration or a CPU's trace
    among the sources describes. The other sources are then only measurements to learn from.
    ``timed_runs`` are the tables that `suggest` wrote, which are not among the sources.
    """

    spec: DataSpec
    origin: Origin = field(default_factory=lambda: Origin("", Path()))
    guesses: Guesses = field(default_factory=Guesses)
    program: Program | None = None
    timed_runs: Sequence[Source] = ()

    def paths(self) -> list[Path]:
        """List the files that the request reads."""
        names = [*self.spec.source, *filter(None, [self.spec.gpus])]
        return [self.origin.folder / Path(name).expanduser() for name in names]

    def locating(self) -> AbstractContextManager[object]:
        """Return a context that adds the spec's file and line to errors, if there is a spec."""
        stack = ExitStack()
        if self.origin.lines:
            stack.enter_context(self.origin.locating())
        stack.enter_context(under("data"))
        return stack


def make_request(
    data: Data,
    gpu: str | None = None,
    gpus: Path | None = None,
    options: ProgramOptions | None = None,
) -> Request:
    """Describe a DataFrame, tables and exports, folders of exports, a program, or one spec file.

    ``gpu`` is the measured GPU, ``gpus`` a table of the user's own GPUs, and ``options`` says how
    a program runs.
    """
    data, timed_runs = split_timed_runs(data)
    names = [] if isinstance(data, pd.DataFrame) else expand_folders(data)
    program = read_program(names, options or ProgramOptions())
    if isinstance(data, pd.DataFrame):
        source = FrameSource.of(data)
        has_roles = ROLES_ATTRIBUTE in data.attrs
        request = _guess_request([source], [] if has_roles else [source], gpu)
    elif Path(data[0]).suffix.lower() in (".yaml", ".yml"):
        request = _read_spec_file(data)
    else:
        paths = list(map(Path, _measured_sources(names, program)))
        are_files = all(path.is_file() for path in paths)
        request = _guess_request(names, [p for p in paths if are_files and not is_export(p)], gpu)
        request = replace(request, program=program)
    if gpu:
        request.spec.gpu = gpu
    if gpus:
        request.spec.gpus = str(gpus.absolute())
    return replace(request, timed_runs=timed_runs)


def _measured_sources(names: Sequence[str], program: Program | None) -> list[str]:
    """Leave out the files that describe the program."""
    return [name for name in names if not program or str(Path(name)) not in program.paths]


def _guess_request(
    sources: Sequence[str], tables: Sequence[FrameSource | Path], gpu: str | None
) -> Request:
    """Make a request for ``sources``, guessing the columns of the ``tables`` that have times."""
    timed = [table for table in tables if is_measured(table)]
    guesses = guess_data_spec(timed, gpu) if timed else Guesses()
    return Request(DataSpec(**guesses.keys | {"source": list(sources)}), guesses=guesses)


def expand_folders(names: Sequence[str]) -> list[str]:
    """Replace each folder among these names by the files in it that `predict` reads."""
    return [file for name in names for file in _expand_folder(name)]


def _expand_folder(name: str) -> list[str]:
    """List a folder's exports, such as the trace of each rank, or its model's configuration.

    Any other name is kept.
    """
    folder = Path(name)
    if name in dataset_names() or not folder.is_dir():
        return [name]
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    # Beside its traces, a serving stack saves a summary of the same kernels and a host-only trace.
    traces = [path for path in files if path.name.endswith((".json", ".json.gz"))]
    # A tokenizer's vocabulary has every word as a key, and so passes for any format.
    candidates = [path for path in traces or files if path.name not in _VOCABULARIES]
    exports = [path for path in candidates if is_export(path)]
    exports = [path for path in exports if not is_host_only_trace(path)] or exports
    exports = exports or [path for path in files if path.name == CONFIG_NAME]
    if not exports:
        raise InputError(f"{folder}: holds no trace or profiler's export. Name the files to read.")
    return list(map(str, exports))


def _read_spec_file(names: Sequence[str]) -> Request:
    """Read the ``data`` section of a spec, and ignore the rest."""
    path = Path(names[0])
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    content, lines = read_document(path)
    if len(names) > 1 or not isinstance(content, dict) or not content.get("data"):
        raise InputError(
            f"{path}: give one spec alone, with the measurements under `data` at its top level."
        )
    try:
        data = read_spec({"data": content["data"], "protocols": "from-one-gpu"})[0].data
    except InputError as error:
        raise InputError(str(error).replace("the spec", str(path), 1)) from None
    assert data is not None
    return Request(data, Origin(str(path), path.parent, lines))


@dataclass
class Workloads:
    """The rows of a request, with their work filled in and any assumption in `assumed`.

    ``measured`` has a row for each workload on each GPU that ran it. ``untimed`` has the rows that
    have no time, in the order given. Either may be empty.
    """

    measured: pd.DataFrame
    untimed: pd.DataFrame
    roles: dict[str, Role]
    findings: list[Finding]
    timelines: list[Timeline]


def read_workloads(request: Request, catalogue: Catalogue) -> Workloads:
    """Load every source of a request, and add its timed runs."""
    given = _read_sources(request, catalogue)
    if not request.timed_runs:
        return given
    measured, untimed, findings = add_timed_runs(
        request.timed_runs, given.measured, given.untimed, given.roles, catalogue
    )
    return replace(given, measured=measured, untimed=untimed, findings=given.findings + findings)


def _read_sources(request: Request, catalogue: Catalogue) -> Workloads:
    if request.program is not None:
        return _program_workloads(request, request.program, catalogue)
    spec = request.spec
    sheets = _read_tables(spec, request.origin.folder)
    for sheet in sheets.values():
        guessed = request.guesses.keys.get("roles", {})
        refuse_unread_columns(sheet, spec, catalogue, with_guessed_role=guessed)
    timed = [name for name in spec.source if name not in sheets or is_measured(sheets[name], spec)]
    data = Measurements(pd.DataFrame())
    if timed:
        data = _load_measured(spec.model_copy(update={"source": timed}), request, catalogue)

    tables = []
    for name, sheet in sheets.items():
        if name in timed:
            tables += _rows_with_blank_time(sheet, spec, catalogue, data)
        else:
            shapes = _read_shapes(sheet, spec, catalogue)
            data.findings += shapes.findings + _check_shapes(shapes.frame, sheet, spec, catalogue)
            data.roles = shapes.roles | data.roles
            tables.append(shapes.frame)
    if data.frame.empty and not any(map(len, tables)):
        raise InputError(
            f"{listing(timed)}: every time is shorter than the GPU's peaks allow. Check the unit "
            "of time, the GPU, `precision`, `flops` and `bytes`."
        )
    untimed = _with_standard_columns(pd.concat(tables)) if tables else data.frame.iloc[:0]
    measured = data.frame if timed else untimed.iloc[:0]
    return Workloads(measured, untimed, data.roles, data.findings, data.timelines)


def _program_workloads(request: Request, program: Program, catalogue: Catalogue) -> Workloads:
    """Load a program's shapes, and any measurements that were given beside it.

    A shape that was measured is among the measured rows only, with the program's launches.
    """
    source = FrameSource.of(program.shapes())
    plain = DataSpec(source=[source])
    shapes = _read_shapes(read_user_sheet(source, plain), plain, catalogue)
    untimed = _with_standard_columns(shapes.frame)
    others = _measured_sources(request.spec.source, program)
    if not others:
        return Workloads(untimed.iloc[:0], untimed, shapes.roles, list(program.findings), [])

    spec = request.spec.model_copy(update={"source": others})
    given = _read_sources(replace(request, spec=spec, program=None), catalogue)
    if given.timelines:
        raise InputError(
            f"{listing(program.paths)}: has no GPU in it, and a GPU's trace was given beside it. "
            "Give one or the other."
        )
    launches = untimed.set_index(list(WORKLOAD))["launches"]
    keys = pd.MultiIndex.from_frame(given.measured[list(WORKLOAD)])
    measured = given.measured.drop(columns="total_time_s", errors="ignore")
    measured["launches"] = launches.reindex(keys, fill_value=0).to_numpy()
    measured[TIMED_SHAPE] = keys.isin(launches.index).astype(float)
    findings = [*program.findings, *given.findings]
    return Workloads(
        measured, untimed[~launches.index.isin(keys)], shapes.roles | given.roles, findings, []
    )


def _read_tables(spec: DataSpec, folder: Path) -> dict[str, Sheet]:
    """Read the sources that are the user's own tables, and not exports or public datasets."""
    sheets = {}
    for source in spec.source:
        path = folder / Path(source).expanduser()
        if isinstance(source, FrameSource):
            sheets[str(source)] = read_user_sheet(source, spec)
        elif path.is_file() and not is_export(path, spec.encoding):
            sheets[source] = read_user_sheet(path, spec)
    return sheets


def _with_standard_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Give the rows a `precision`, `communication` and `assumed`, and only numeric dimensions."""
    rows = rows.reset_index(drop=True)
    text_dimensions = rows.columns.intersection(DIMENSIONS).difference(shape_of(rows).columns)
    by_name = rows["kernel"].map(is_collective).astype(float)
    return rows.assign(
        **dict.fromkeys(text_dimensions, np.nan),
        precision=column(rows, "precision").astype("str"),
        communication=column(rows, "communication").fillna(by_name),
        assumed=pd.Series("", index=rows.index, dtype="str"),
    )


# Rows that have a time


def _load_measured(spec: DataSpec, request: Request, catalogue: Catalogue) -> Measurements:
    """Load the measured rows, fill in their work, and leave out the outliers in ``spec.drop``."""
    # A FLOP rate beyond fp32's may show tensor cores, so outliers are found after that is settled.
    keeping_all = spec.model_copy(update={"drop": []})
    data = load_measurements(keeping_all, request.origin.folder, labels=["operator", *DIMENSIONS])
    hidden = [*_HIDDEN_FOR_MEASUREMENTS, *(_OUTLIER_FINDINGS[reason] for reason in spec.drop)]
    data.findings = [finding for finding in data.findings if finding.kind not in hidden]
    _keep_known_gpus(data)

    rows = _with_standard_columns(per_rank(data.frame, data.timelines))
    gives_work = has_work(rows)
    is_spike = _spikes(rows, data.roles) & ("spikes" in spec.drop)
    rows = with_operators(rows)
    data.findings += recover_work(rows, catalogue)
    data.findings += flag_rows(
        rows,
        is_spike,
        "dropped",
        "Left out {workloads} as spikes: the measured time is far from those of all neighbours in "
        "size. Measure them again. `drop: []` in a spec keeps them.",
    )
    impossible = pd.Series(False, index=rows.index)
    if "impossible" in spec.drop:
        impossible = impossible_rows(rows, catalogue)
        refuse_many_impossible(rows, impossible & gives_work)
        is_inferred = column(rows, "tool").notna() | ~gives_work
        data.findings += _ignore_work(rows, impossible & is_inferred)
        impossible = impossible_rows(rows, catalogue)
    if impossible.any():
        data.findings.append(impossible_finding(rows, impossible))
    data.frame = rows[~impossible & ~is_spike].reset_index(drop=True)
    return data


def _keep_known_gpus(data: Measurements) -> None:
    """Leave out the rows whose GPU has no specifications. Refuse a table that has only those."""
    usable = is_specified(data.frame)
    if usable.all():
        return
    gpus = listing(data.frame.loc[~usable, "gpu"].unique(), 4)
    advice = (
        f"Name the measured GPU with `--gpu`, or give its {REQUIRED_SPECIFICATIONS} in a table "
        "after `--gpus`."
    )
    if not usable.any():
        raise InputError(
            f"The specifications of {gpus} are not known, so its times cannot be moved to another "
            f"GPU. {advice}"
        )
    wording = "The specifications of {gpus} are not known, so {rows:,} rows are left out."
    data.findings.append(
        Finding.of(
            "unknown-gpu", wording, "warning", advice=advice, gpus=gpus, rows=(~usable).sum()
        )
    )
    data.frame = data.frame[usable]


def _spikes(rows: pd.DataFrame, roles: dict[str, Role]) -> pd.Series:
    """Find the times that are far from all their neighbours in size, except a profiler's.

    A profiler does not mistype, and a slow launch is part of what the program costs.
    """
    ratios = isolated_spike_ratios(rows[list(roles)], roles, np.arange(len(rows)))
    return column(rows, "tool").isna() & np.isfinite(ratios)


def _ignore_work(rows: pd.DataFrame, chosen: pd.Series) -> list[Finding]:
    """Remove the operator, FLOPs and bytes of rows whose measured time is too short for them."""
    chosen = chosen & rows[["flops", "bytes"]].notna().any(axis=1)
    is_copied = chosen & (rows["counted_bytes"] == rows["bytes"])
    rows.loc[is_copied, "counted_bytes"] = np.nan
    rows.loc[chosen, ["operator", "flops", "bytes"]] = np.nan
    return flag_rows(
        rows,
        chosen,
        "work-ignored",
        "The work that evalkit inferred for {workloads} cannot be done in the measured time, so "
        "only the time is used.",
    )


# Rows that have no time


def _read_shapes(sheet: Sheet, spec: DataSpec, catalogue: Catalogue) -> Measurements:
    """Read every row of a table, with the work that its shape implies. The index has its line."""
    guessed = _guess_precision_column(sheet, spec)
    columns = spec.columns | {name: ColumnSpec(source=[title]) for name, title in guessed.items()}
    spec = spec.model_copy(
        update={"columns": columns, "roles": {"operator": "static"} | spec.roles}
    )
    shape_roles: dict[str, Role] = dict.fromkeys(("operator", *DIMENSIONS), "static")
    data = prepare_rows(sheet, spec, catalogue=catalogue, roles=shape_roles, needs_gpu=False)
    data.findings = [found for found in data.findings if found.kind not in _HIDDEN_FOR_SHAPES]
    data.findings += Guesses({"columns": guessed}).findings()
    data.roles |= dict.fromkeys(("operator", "flops", "bytes"), "static")

    rows = with_operators(data.frame)
    is_unnamed = (rows["kernel"] == ONE_KERNEL) & rows["operator"].notna()
    rows["kernel"] = rows["kernel"].mask(is_unnamed, rows["operator"])
    data.frame = rows.set_axis(sheet.cells.index)
    return data


def _guess_precision_column(sheet: Sheet, spec: DataSpec) -> dict[str, str]:
    """Find a column of precisions under another title, such as ``dtype``, as a `columns` key."""
    if "precision" in spec.columns or titles_for("precision", sheet.titles):
        return {}
    titles = [title for title, cells in sheet.cells.items() if holds_precisions(cells)]
    return {"precision": str(titles[0])} if titles else {}


def _rows_with_blank_time(
    sheet: Sheet, spec: DataSpec, catalogue: Catalogue, data: Measurements
) -> list[pd.DataFrame]:
    """Read the rows of a measured table that have work but no time, as one table or none.

    They are predicted if all of them have work. The loader's warning that it left them out is then
    removed from ``data``.
    """
    warnings = [
        finding
        for finding in data.findings
        if finding.kind == "no-time" and finding.fields.get("path") == str(sheet.path)
    ]
    if not warnings or spec.where:
        return []
    shapes = _read_shapes(sheet, spec, catalogue)
    rows = shapes.frame[shapes.frame["time_s"].isna()]
    if len(rows) == len(shapes.frame) or not has_work(rows).all():
        return []
    # A workload that is measured on another row is predicted from that measurement anyway.
    measured = pd.MultiIndex.from_frame(data.frame[list(WORKLOAD)])
    rows = rows[~pd.MultiIndex.from_frame(rows[list(WORKLOAD)]).isin(measured)]
    data.findings.remove(warnings[0])
    data.findings += _check_shapes(rows, sheet, spec, catalogue)
    data.roles = shapes.roles | data.roles
    return [rows]


def _check_shapes(
    rows: pd.DataFrame, sheet: Sheet, spec: DataSpec, catalogue: Catalogue
) -> list[Finding]:
    """Refuse the first row whose work is unknown, and warn of rows that give no precision."""
    refuse_unknown_precisions(rows, sheet)
    no_work = rows[~has_work(rows)]
    if len(no_work):
        if len(no_work) == len(rows) and rows["operator"].isna().all() and fractional_titles(sheet):
            raise no_time_error(sheet, spec, catalogue)  # they are measurements with no unit
        raise InputError(
            f"{sheet.place(no_work.index[0])}: {explain_missing_work(no_work.iloc[0])}"
        )
    if (column(rows, "precision").isna() & (rows["flops"] > 0)).any():
        wording = "{path}: rows that give no `precision` are taken to be fp32."
        return [Finding.of("precision", wording, "warning", path=sheet.path)]
    return []
