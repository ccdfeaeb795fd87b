"""What ``predict`` is given, as a spec's ``data`` section."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from evalkit._support.errors import InputError, under
from evalkit.advice.guessing import Guesses, guessed_data
from evalkit.data.datasets import dataset_names
from evalkit.data.findings import Finding
from evalkit.data.preparing import is_measured
from evalkit.data.profilers import is_export
from evalkit.data.profilers.pytorch import is_host_only_trace
from evalkit.data.table import ROLES_ATTRIBUTE
from evalkit.spec.data import DataSpec, FrameSource
from evalkit.spec.document import read_document
from evalkit.spec.reading import Origin, read_spec


@dataclass(frozen=True)
class Request:
    """The data to predict, where that was said, and what was guessed about it."""

    spec: DataSpec
    origin: Origin = field(default_factory=lambda: Origin("", Path()))
    guessed: list[Finding] = field(default_factory=list)
    guessed_roles: tuple[str, ...] = ()

    def paths(self) -> list[Path]:
        """The files that it reads."""
        names = [*self.spec.source, *filter(None, [self.spec.gpus])]
        return [self.origin.folder / Path(name).expanduser() for name in names]

    def locating(self) -> AbstractContextManager[object]:
        """A block whose errors name the spec's line, if there is a spec."""
        stack = ExitStack()
        if self.origin.lines:
            stack.enter_context(self.origin.locating())
        stack.enter_context(under("data"))
        return stack


def request_for(
    data: pd.DataFrame | Sequence[str], gpu: str | None = None, gpus: Path | None = None
) -> Request:
    """A request for a DataFrame, for tables and exports, or for one spec's ``data``."""
    if isinstance(data, pd.DataFrame):
        request = _of_frame(FrameSource.of(data), gpu)
    elif Path(data[0]).suffix.lower() in (".yaml", ".yml"):
        request = _of_spec(data)
    else:
        request = _of_files([file for name in data for file in _files_in(name)], gpu)
    if gpu:
        request.spec.gpu = gpu
    if gpus:
        request.spec.gpus = str(gpus.absolute())
    return request


def _of_files(names: Sequence[str], gpu: str | None) -> Request:
    paths = list(map(Path, names))
    guesses = Guesses()
    if all(path.is_file() for path in paths):
        timed = [path for path in paths if not is_export(path) and is_measured(path)]
        if timed:
            guesses = guessed_data(timed, gpu)
    return _guessed(guesses, names)


def _of_frame(source: FrameSource, gpu: str | None) -> Request:
    needs_guesses = ROLES_ATTRIBUTE not in source.frame.attrs and is_measured(source.frame)
    return _guessed(guessed_data([source], gpu) if needs_guesses else Guesses(), [source])


def _guessed(guesses: Guesses, sources: Sequence[str]) -> Request:
    spec = DataSpec(**guesses.keys | {"source": list(sources)})
    return Request(spec, guessed=guesses.findings(), guessed_roles=tuple(spec.roles))


def _files_in(name: str) -> list[str]:
    """Expand a folder into the exports in it, such as the trace of each rank."""
    folder = Path(name)
    if name in dataset_names() or not folder.is_dir():
        return [name]
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    # Beside its traces, a serving stack saves a summary of the same kernels and a host-only trace.
    traces = [path for path in files if path.name.endswith((".json", ".json.gz"))]
    exports = [path for path in traces or files if is_export(path) and not is_host_only_trace(path)]
    if not exports:
        raise InputError(f"{folder}: holds no trace or profiler's export. Name the files to read.")
    return list(map(str, exports))


def _of_spec(names: Sequence[str]) -> Request:
    path = Path(names[0])
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    content, lines = read_document(path)
    if len(names) > 1 or not isinstance(content, dict) or not content.get("data"):
        raise InputError(
            f"{path}: give one spec alone, with the measurements under `data` at its top level."
        )
    origin = Origin(str(path), path.parent, lines)
    try:
        data = read_spec({"data": content["data"], "protocols": "from-one-gpu"})[0].data
    except InputError as error:
        raise InputError(str(error).replace("the spec", str(path), 1)) from None
    assert data is not None
    return Request(data, origin)
