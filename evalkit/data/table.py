"""The measurements table with its roles, findings and credits, and helpers for its key."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import KEY, TARGET, Target
from evalkit.data.findings import Finding
from evalkit.data.timeline import Timeline
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.schema import Role

# The keys in ``DataFrame.attrs`` under which a loaded table carries its roles and credits.
ROLES_ATTRIBUTE = "evalkit_roles"
CREDITS_ATTRIBUTE = "evalkit_credits"


@dataclass(frozen=True)
class Credit:
    """The attribution of a dataset, which every report that uses the dataset shows.

    Examples
    --------
    >>> import evalkit
    >>> credit = evalkit.Credit(
    ...     name="my-kernels",
    ...     text="Measurements by our group",
    ...     licence="CC BY 4.0",
    ...     url="https://example.org/my-kernels",
    ...     bibtex="@misc{mykernels, title = {My kernels}}",
    ... )
    >>> credit.licence
    'CC BY 4.0'
    """

    name: str
    text: str
    licence: str
    url: str
    bibtex: str


@dataclass
class Measurements:
    """Rows of measurements, and the role of each column.

    As a source gives it, ``frame`` may hold repeats and columns without a role. As
    ``load_measurements`` gives it, there is one row per workload per GPU, sorted by ``KEY``, and
    every column has a role. ``left_out`` has the rows that the spec's ``drop`` removed, each with
    its ``reason``: ``spikes`` or ``impossible``. Every row has a value of ``target``.
    """

    frame: pd.DataFrame
    roles: dict[str, Role] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    credits: list[Credit] = field(default_factory=list)
    timelines: list[Timeline] = field(default_factory=list)  # of the traces among the sources
    left_out: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=left_out_columns(TARGET))
    )
    target: Target = TARGET
    catalogue: Catalogue | None = None  # the one that gave the rows their specifications

    def having(self, role: Role) -> list[str]:
        """Return the names of the columns with this role."""
        return [name for name in self.frame if self.roles.get(name) == role]

    @cached_property
    def digest(self) -> str:
        """A hash of every value, column name and role, and of the target unless it is the time."""
        total = hashlib.sha256(b"" if self.target.is_time else self.target.column.encode())
        for name, values in self.frame.items():
            total.update(repr((name, self.roles.get(name))).encode())
            if pd.api.types.is_numeric_dtype(values):
                numbers = values.to_numpy(float)
                total.update(np.where(np.isnan(numbers), np.nan, numbers).data)
            else:
                codes, texts = pd.factorize(values)
                total.update(codes.astype(np.int64).data)
                total.update(repr(texts.tolist()).encode())
        return total.hexdigest()


def left_out_columns(target: Target) -> list[str]:
    """Return the columns of ``Measurements.left_out``."""
    return [*KEY, target.column, "reason"]


def size_of(frame: pd.DataFrame) -> pd.Series:
    """Return each row's size: ``problem_size``, else ``bytes``, else ``flops``."""
    return (
        column(frame, "problem_size")
        .fillna(column(frame, "bytes"))
        .fillna(column(frame, "flops"))
        .rename("size")
    )


def in_key_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Sort by kernel, config and GPU, so that the order of a file's rows changes no result."""
    ranks = [pd.factorize(frame[name], sort=True)[0] for name in reversed(KEY)]
    order = np.lexsort(ranks)
    already_sorted = (np.diff(order) == 1).all()
    return (frame if already_sorted else frame.take(order)).reset_index(drop=True)


def workload_numbers(frame: pd.DataFrame) -> np.ndarray:
    """Number the workloads of a table in key order from 0, and return each row's number."""
    kernel = frame["kernel"].array
    config = frame["config"].array
    changes = np.asarray(kernel[1:] != kernel[:-1]) | np.asarray(config[1:] != config[:-1])
    return np.concatenate([[0], np.cumsum(changes)])


def label_of(value: object) -> str:
    """Format a value as text. A whole number has no decimals, so 256.0 becomes ``256``."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def as_text(values: pd.Series) -> pd.Series:
    """Apply ``label_of`` to each value. Missing values stay missing."""
    codes, distinct = pd.factorize(values)
    labels = pd.array([label_of(value) for value in distinct.tolist()], dtype="str")
    return pd.Series(labels.take(codes, allow_fill=True), index=values.index)


def config_from(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    """Build a ``config`` such as ``m=64 n=128`` from these columns, skipping missing values."""
    if not names:
        return pd.Series("default", index=frame.index, dtype="str")
    groups = frame.groupby(names, dropna=False, sort=False).ngroup().to_numpy()
    _, first_of_each = np.unique(groups, return_index=True)
    distinct = frame[names].iloc[first_of_each]
    text = pd.Series("", index=distinct.index, dtype="str")
    for name in names:
        text += (f" {name}=" + as_text(distinct[name])).fillna("")
    configs = text.str.strip().replace("", "default")
    return pd.Series(configs.array.take(groups), index=frame.index)
