"""Guessing the ``data`` section of a spec from the files alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit.advice.guesses import Guesses
from evalkit.advice.main_columns import (
    guess_gpu_names,
    guess_gpus_of_files,
    guess_kernel,
    guess_main_columns,
)
from evalkit.advice.own_columns import guess_own_columns
from evalkit.data.profilers import is_export
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.readers.origins import is_imported_table
from evalkit.data.readers.user_table import measurements_of, read_user_sheet
from evalkit.spec.data import DataSpec, FrameSource

__all__ = ["Guesses", "guessed_data"]


def guessed_data(
    paths: Sequence[Path | FrameSource],
    gpu: str | None = None,
    *,
    boldly: bool = False,
    stated: Mapping[str, Any] | None = None,
) -> Guesses:
    """The ``data`` section for these files. The guesses come from the first that is a table.

    They say which columns describe the work. ``boldly`` also guesses what could make every number
    wrong, such as a unit. ``stated`` holds the keys that the user gave.
    """
    sources = list(map(_source, paths))
    guesses = Guesses({"source": sources[0] if len(sources) == 1 else sources, **(stated or {})})
    if gpu:
        guesses.keys["gpu"] = gpu
    spec = DataSpec(**guesses.keys)
    tables = [
        path
        for path in paths
        if isinstance(path, FrameSource) or not is_export(path, spec.encoding)
    ]
    if not tables:
        return guesses
    catalogue = load_catalogue(Path(spec.gpus) if spec.gpus else None)
    sheets = {_source(path): read_user_sheet(path, spec) for path in tables}
    first = next(iter(sheets.values()))
    if boldly and not is_imported_table(first.titles):
        guess_main_columns(first, guesses, catalogue)
        guess_gpus_of_files(sheets, guesses, catalogue)
    else:
        guess_kernel(first, guesses, catalogue)

    spec = guesses.provisional_spec()
    frames = []
    for source, sheet in sheets.items():
        of_file = spec.model_copy(update={"gpu": spec.gpu_of_file.get(source, spec.gpu)})
        frames.append(measurements_of(sheet, of_file, catalogue).frame.dropna(subset="time_s"))
    frame = pd.concat(frames)
    if boldly:
        guess_gpu_names(frame["gpu"].unique(), guesses, catalogue)
    if len(frame):
        guess_own_columns(frame[frames[0].columns], first.titles, guesses)
    return guesses


def _source(path: Path | FrameSource) -> str:
    """A file with no suffix must not be taken for a dataset."""
    if isinstance(path, FrameSource):
        return path
    return str(path if path.suffix else path.absolute())
