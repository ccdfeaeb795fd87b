"""The named datasets: a module here for each public one, and those that plug-ins add.

Each module defines ``DATASET``. The checksums of its files are in ``checksums.json``.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from evalkit._support.errors import InputError, describe, listing, unknown
from evalkit._support.fingerprint import digest, library_versions, source_digest
from evalkit.data.columns import KEY
from evalkit.data.datasets._cache import (
    Parsed,
    downloaded_files,
    fetch,
    parsed_files,
    parsed_once,
    pinned_files,
)
from evalkit.data.repeats import merge_repeats
from evalkit.data.specifications import resolve_gpus
from evalkit.data.table import Credit, Measurements, as_text
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.operators.shapes import DIMENSIONS
from evalkit.plugins import Registry, modules_of
from evalkit.spec.schema import Role

SECONDS_PER_MS = 1e-3
SECONDS_PER_US = 1e-6
SECONDS_PER_NS = 1e-9
# The roles of a dataset whose rows give an operator and its dimensions.
SHAPE_ROLES: dict[str, Role] = dict.fromkeys(("operator", *DIMENSIONS), "static")
# It is in the environment so that it also holds in the threads and processes that a model starts.
_HIDDEN_SOURCES = "EVALKIT_HIDDEN_SOURCES"


@dataclass(frozen=True)
class Dataset:
    """A named source of measurements. A package adds one by the entry point ``evalkit.datasets``.

    Parameters
    ----------
    summary : str
        One line for ``evalkit list datasets``.
    credit : Credit or None
        Whose measurements they are. Every report that uses them says so.
    read : callable
        Turns the files into rows under evalkit's column names: at least ``kernel``, ``config``,
        ``gpu``, and ``time_s`` in seconds. Repeats are merged afterwards.
    roles : dict, optional
        The role of each column that evalkit does not know, or that is stricter here.
    locate : callable, optional
        Gives the files, where evalkit does not download them.
    sealed : bool, default False
        Whether it is for reporting only. Models are designed and tuned on the others, which are
        the development datasets.
    source : str, optional
        The name that it shares with the datasets from the same authors and machines, which are
        not independent evidence of each other. By default, its own name.
    read_sample : callable, optional
        For a very long built-in dataset: a quicker ``read`` for a spec that samples it. It also
        takes ``configs_per_kernel`` and its seed.

    Examples
    --------
    >>> import pandas as pd
    >>> def read(files):
    ...     row = {"kernel": "copy", "config": "1 MB", "gpu": "T4", "time_s": 8e-6}
    ...     return pd.DataFrame([row])
    >>> Dataset("One invented copy", None, read).read([]).shape
    (1, 4)
    """

    summary: str
    credit: Credit | None
    read: Callable[[list[Path]], pd.DataFrame]
    roles: dict[str, Role] = field(default_factory=dict)
    locate: Callable[[], list[Path]] | None = None
    sealed: bool = False
    source: str = ""
    read_sample: Callable[[list[Path], tuple[int, int]], pd.DataFrame] | None = None


DATASETS = Registry(
    "dataset",
    built_in=lambda: modules_of(__name__),
    attribute="DATASET",
    accepts=lambda found: isinstance(found, Dataset),
    expected="an `evalkit.Dataset`",
)


def dataset_names() -> list[str]:
    """Return the names of the built-in and plug-in datasets, without importing any."""
    return DATASETS.names()


def get_dataset(name: str) -> Dataset:
    """Return the dataset with this name, or raise ``InputError``."""
    if name not in dataset_names():
        raise InputError(unknown("dataset", name, dataset_names()))
    dataset = DATASETS.find(name)
    return replace(dataset, source=dataset.source or name)


def downloaded_datasets() -> list[str]:
    """Return the names of the datasets whose files evalkit downloads."""
    return [name for name in DATASETS.built_in() if pinned_files(name)]


def fetch_dataset(name: str) -> list[Path]:
    """Return the local paths of a dataset's files, downloading any that are missing."""
    dataset = get_dataset(name)
    return dataset.locate() if dataset.locate else fetch(name, pinned_files(name))


def cached_files(*, downloads: bool) -> list[Path]:
    """List evalkit's own files in the cache: the downloads, or else the parsed datasets."""
    return downloaded_files() if downloads else parsed_files()


@contextmanager
def hiding_sources(sources: Iterable[str]) -> Iterator[None]:
    """Refuse, within the block, to read any dataset of these sources.

    A model's code runs in such a block, so that it cannot look up the times that it is scored on.
    """
    before = os.environ.get(_HIDDEN_SOURCES, "")
    os.environ[_HIDDEN_SOURCES] = ",".join([before, *sources])
    try:
        yield
    finally:
        os.environ[_HIDDEN_SOURCES] = before


def read_dataset(name: str, sample: tuple[int, int] | None = None) -> Measurements:
    """Read a dataset's rows, with repeats merged but without GPU specifications.

    Given a ``sample``, as ``configs_per_kernel`` and its seed, rows that it does not need may be
    left out.
    """
    dataset = get_dataset(name)
    if dataset.source in os.environ.get(_HIDDEN_SOURCES, "").split(","):
        raise InputError(
            f'A model may not load "{name}" here: it is from the source that the model is being '
            "scored on. To learn from other datasets, give the model a method `pretrain`."
        )
    if name in DATASETS.built_in():
        frame, findings = _read_built_in(name, dataset, sample)
    else:
        frame, findings = _read_plug_in(name, dataset)
    credits = [dataset.credit] if dataset.credit else []
    return Measurements(frame, dict(dataset.roles), findings, credits)


def _read_built_in(name: str, dataset: Dataset, sample: tuple[int, int] | None) -> Parsed:
    """Read a built-in dataset through the cache, which is keyed by its files and its code."""
    located = dataset.locate() if dataset.locate else []
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in located]
    code = source_digest(__name__, DATASETS.built_in()[name])
    key = digest(pinned_files(name), stamps, code, library_versions("pandas", "numpy"))
    if sample and (read_sample := dataset.read_sample):
        label = f"{name}-sample-{sample[0]}-{sample[1]}"
        return parsed_once(label, key, lambda: _merged(read_sample(located, sample), name))
    return parsed_once(name, key, lambda: _merged(dataset.read(fetch_dataset(name)), name))


def _read_plug_in(name: str, dataset: Dataset) -> Parsed:
    """Read a plug-in's dataset. It is never cached, since its code's inputs are unknown."""
    try:
        frame = pd.DataFrame(dataset.read(fetch_dataset(name)))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f'The dataset "{name}" cannot be read: {describe(error)}. Update its package.'
        ) from None
    _check_rows(frame, name)
    frame = frame.reset_index(drop=True)
    frame = frame.assign(**{column: as_text(frame[column]) for column in KEY})
    frame["gpu"], renamed = resolve_gpus(frame["gpu"], built_in_catalogue(), {})
    frame, findings = _merged(frame, name)
    return frame, renamed + findings


def _check_rows(frame: pd.DataFrame, name: str) -> None:
    blank = [key for key in (*KEY, "time_s") if key not in frame or frame[key].isna().any()]
    if blank:
        raise InputError(
            f'The dataset "{name}" must give {listing(blank)} on every row. Update its package.'
        )
    times = frame["time_s"]
    is_numeric = pd.api.types.is_numeric_dtype(times)
    if frame.empty or not is_numeric or not times.between(0, float("inf"), "neither").all():
        raise InputError(
            f'The dataset "{name}" must give rows, each with a `time_s` in seconds above zero. '
            "Update its package."
        )


def _merged(frame: pd.DataFrame, name: str) -> Parsed:
    numeric = [column for column in frame if pd.api.types.is_numeric_dtype(frame[column])]
    return merge_repeats(frame.astype(dict.fromkeys(numeric, float)), dataset=name)
