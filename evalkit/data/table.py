"""The measurements table, and what travels with it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import KEY
from evalkit.data.findings import Finding
from evalkit.data.timeline import Timeline
from evalkit.spec.data import Role

# The keys in ``DataFrame.attrs`` under which a loaded table carries its roles and credits.
ROLES_ATTRIBUTE = "evalkit_roles"
CREDITS_ATTRIBUTE = "evalkit_credits"
LEFT_OUT_COLUMNS = (*KEY, "time_s", "reason")


@dataclass(frozen=True)
class Credit:
    """Whose measurements these are. Every report that uses them shows it.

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
    its ``reason``: ``spikes`` or ``impossible``.
    """

    frame: pd.DataFrame
    roles: dict[str, Role] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    credits: list[Credit] = field(default_factory=list)
    timelines: list[Timeline] = field(default_factory=list)  # of the traces among the sources
    left_out: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=LEFT_OUT_COLUMNS))

    def having(self, role: Role) -> list[str]:
        """The columns with this role."""
        return [name for name in self.frame if self.roles.get(name) == role]

    @cached_property
    def digest(self) -> str:
        """A hash of every value, column name and role."""
        total = hashlib.sha256()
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


def size_of(frame: pd.DataFrame) -> pd.Series:
    """Each row's size: ``problem_size``, else ``bytes``, else ``flops``."""
    return (
        column(frame, "problem_size")
        .fillna(column(frame, "bytes"))
        .fillna(column(frame, "flops"))
        .rename("size")
    )


def in_key_order(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows in their one canonical order, so that the order of a file changes nothing."""
    ranks = [pd.factorize(frame[name], sort=True)[0] for name in reversed(KEY)]
    order = np.lexsort(ranks)
    already_sorted = (np.diff(order) == 1).all()
    return (frame if already_sorted else frame.take(order)).reset_index(drop=True)


def workload_numbers(frame: pd.DataFrame) -> np.ndarray:
    """For a table in key order, a number for each row's workload."""
    kernel = frame["kernel"].array
    config = frame["config"].array
    changes = np.asarray(kernel[1:] != kernel[:-1]) | np.asarray(config[1:] != config[:-1])
    return np.concatenate([[0], np.cumsum(changes)])


def label_of(value: object) -> str:
    """A value as text, with a whole number written the same whether it is 256 or 256.0."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def as_text(values: pd.Series) -> pd.Series:
    """The label of each value. Missing ones stay missing."""
    codes, distinct = pd.factorize(values)
    labels = pd.array([label_of(value) for value in distinct.tolist()], dtype="str")
    return pd.Series(labels.take(codes, allow_fill=True), index=values.index)


def config_from(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    """A ``config`` such as ``m=64 n=128``, from these columns. Missing values are left out."""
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
