"""The schema of a spec: every key, with its type and default.

Names of models, splits and columns are checked later, by the packages that define them.
"""

import hashlib
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WrapValidator,
    model_validator,
)

if TYPE_CHECKING:
    import pandas as pd

Scalar = str | int | float | bool

_LONGEST_RANGE = 1_000_000
_LONGEST_LABEL = 300


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _without_numpy(value: Any) -> Any:
    """Replace NumPy's scalars by Python's, inside lists and dicts too."""
    if type(value) is dict:
        return {key: _without_numpy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_without_numpy, value))
    is_scalar = type(value).__module__ == "numpy" and getattr(value, "shape", None) == ()
    return value.item() if is_scalar else value


def as_json(value: Any) -> Any:
    """Convert a value for the run folder's JSON. An object becomes its name or a short label."""
    if value is None or isinstance(value, Scalar):
        return value
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if hasattr(value, "__name__"):  # a class or a function
        return str(value.__name__)
    if type(value).__repr__ is object.__repr__:
        return type(value).__name__
    without_addresses = re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))
    return " ".join(without_addresses.split())[:_LONGEST_LABEL]


def _name_or_object(value: Any) -> Any:
    is_blank = value is None or (isinstance(value, str) and not value)
    if is_blank or type(value) in (bool, list, tuple, dict):
        raise ValueError("it should be a name")
    return str(value) if isinstance(value, int | float | os.PathLike) else value


def as_list(value: Any) -> Any:
    """Accept one value as short for a list of it. From Python, a range or an array is a list."""
    if value is None:
        return None
    if isinstance(value, range):
        if len(value) > _LONGEST_RANGE:
            raise ValueError(f"it should have at most {_LONGEST_RANGE:,} values")
        value = list(value)
    elif hasattr(value, "tolist"):
        value = value.tolist()
    values = value if isinstance(value, list | tuple) else [value]
    return [_without_numpy(_path_as_text(item)) for item in values]


def _shorthand_for(key: str) -> BeforeValidator:
    """Return a validator that accepts a bare value as short for ``{key: value}``."""
    return BeforeValidator(
        lambda value: value if isinstance(value, dict | BaseModel | None) else {key: value}
    )


Names = Annotated[list[str], BeforeValidator(as_list)]
_SomeNames = Annotated[Names, Field(min_length=1)]
_AsJson = PlainSerializer(as_json, when_used="json")
Value = Annotated[Any, BeforeValidator(_without_numpy), _AsJson]
Choices = Annotated[list[Value], BeforeValidator(as_list), Field(min_length=1)]
# A name for ``plugins.Registry`` to look up. A spec in Python may give the object itself.
Reference = Annotated[Any, BeforeValidator(_name_or_object), _AsJson]
Text = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    """The base class of a spec's sections. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        populate_by_name=True,
        coerce_numbers_to_str=True,
        protected_namespaces=(),
        defer_build=True,
    )


# The `data` section

Role = Literal["static", "counter", "timing"]
Outlier = Literal["spikes", "impossible"]


class FrameSource(str):
    """A DataFrame used as a source. The string is a name that includes a hash of its content.

    So a spec can be compared, stored and shown as if every source were a file.
    """

    frame: "pd.DataFrame"

    @classmethod
    def of(cls, frame: "pd.DataFrame") -> Self:
        from pandas.util import hash_pandas_object

        unhashable = {name: "str" for name, kind in frame.dtypes.items() if kind == "object"}
        content = hashlib.sha256(repr((list(frame.columns), frame.attrs)).encode())
        if not frame.empty:
            content.update(hash_pandas_object(frame.astype(unhashable)).to_numpy().tobytes())
        source = cls(f"DataFrame {content.hexdigest()[:12]}")
        source.frame = frame.copy(deep=False)  # pandas copies it if the user changes theirs
        return source


def _source(value: Any, as_text: Callable[[Any], str]) -> str:
    pandas = sys.modules.get("pandas")  # reading a spec need not wait for its import
    if pandas and isinstance(value, pandas.DataFrame):
        return FrameSource.of(value)
    return value if isinstance(value, FrameSource) else as_text(value)


def _values(given: Any) -> list[Any]:
    """Return one value or several as a list, with Python's numbers in place of NumPy's."""
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    values = list(given) if several else [given]
    if not values or given is None:
        raise ValueError("give at least one value")
    values = [value.item() if hasattr(value, "item") else value for value in values]
    if any(isinstance(value, list | Mapping) for value in values):
        raise ValueError("give a list of values, or one range such as `{min: 1e6}`")
    return sorted(values, key=str) if isinstance(given, set) else values


def _bound(name: str, given: Any) -> float:
    try:
        bound = float(given)
    except (TypeError, ValueError):
        bound = math.nan
    if not math.isfinite(bound):
        raise ValueError(f"`{name}` should be a number, in the column's own unit")
    return bound


def _condition(given: Any) -> list[Any] | dict[str, Any]:
    """Validate one condition of ``where``."""
    if not isinstance(given, Mapping):
        return _values(given)
    if not given or not set(given) <= {"min", "max", "not"}:
        raise ValueError("give a list of values, or some of `min`, `max` and `not`")
    condition: dict[str, Any] = {
        name: _bound(name, given[name]) for name in ("min", "max") if name in given
    }
    if condition.get("min", -math.inf) > condition.get("max", math.inf):
        raise ValueError("`min` is above `max`")
    if "not" in given:
        condition["not"] = _values(given["not"])
    return condition


# The values to keep, or a mapping with some of ``min``, ``max`` and ``not``.
Condition = Annotated[list[Any] | dict[str, Any], PlainValidator(_condition)]
Sources = Annotated[list[Annotated[str, WrapValidator(_source)]], BeforeValidator(as_list)]


class ColumnSpec(Section):
    """Where one of evalkit's columns comes from in the user's file."""

    source: Names = Field([], alias="from")
    unit: str | None = None
    value: Scalar | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.source) == (self.value is not None):
            raise ValueError(
                "give either `from`, a column of the file, or `value`, the same for every row"
            )
        return self


class WideSpec(Section):
    """The columns of times in a wide table, which has one for each kernel or for each GPU."""

    kernel: Names = []
    gpu: Names = []
    unit: str | None = None

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        if bool(self.kernel) == bool(self.gpu):
            raise ValueError("list the columns of times under either `kernel` or `gpu`")
        return self


class DataSpec(Section):
    """The ``data`` section: which measurements to read, how to read them, and which to keep."""

    source: Annotated[Sources, Field(min_length=1)]
    derive: dict[str, str] = {}
    where: dict[str, Condition] = {}
    require: Names = []
    drop: Annotated[list[Outlier], BeforeValidator(as_list)] = ["spikes", "impossible"]
    configs_per_kernel: int | None = Field(None, ge=1)
    sample_seed: int = Field(0, ge=0)
    columns: dict[str, Annotated[ColumnSpec, _shorthand_for("from")]] = {}
    wide: WideSpec | None = None
    roles: dict[str, Role] = {}
    trust: Names = []
    gpu_names: dict[str, str] = {}
    gpus: Annotated[str | None, BeforeValidator(_path_as_text)] = None
    gpu: str | None = None
    gpu_of_file: dict[str, str] = {}
    separator: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None


# The `report` section

COLUMN_INCHES = {"one-column": 3.4, "two-column": 7.0}
_LEAST_INCHES = 3
_MOST_INCHES = 20


def _inches(value: Any) -> float:
    try:
        inches = float(COLUMN_INCHES.get(value, value))
    except (TypeError, ValueError):
        inches = 0
    if not _LEAST_INCHES <= inches <= _MOST_INCHES:
        raise ValueError(
            "give one-column, two-column, or a number of inches "
            f"from {_LEAST_INCHES} to {_MOST_INCHES}"
        )
    return inches


_Format = Literal["pdf", "png", "svg"]
_Formats = Annotated[list[_Format], BeforeValidator(as_list), Field(min_length=1)]


class ReportSpec(Section):
    """What the report shows, and how.

    ``metric`` takes the place of ``rank_by``, and ``by`` names columns to split the scores by.
    ``style`` is a matplotlib style's name, its file, or its settings. ``colors`` are by model or by
    family.
    """

    figures: _SomeNames | None = None
    models: _SomeNames | None = None
    protocols: _SomeNames | None = None
    metric: str | None = None
    by: _SomeNames | None = None
    labels: dict[str, str] = {}
    colors: dict[str, str] = {}
    width: Annotated[float, BeforeValidator(_inches)] | None = None
    style: str | dict[str, Any] | None = None
    formats: _Formats | None = None
    dpi: int | None = Field(None, ge=50, le=600)


# Models, protocols and the whole spec

Counters = Literal["own", "reference", "none"]


class ModelSpec(Section):
    """One entry of ``models``. With ``sweep``, it stands for several."""

    model: Reference
    name: Text | None = None
    params: dict[str, Value] = {}
    features: _SomeNames | None = None
    per_kernel: bool = False
    fit_scale: bool = False
    transfer: bool = False
    adapt: bool = False
    base: Annotated["ModelSpec | None", _shorthand_for("model")] = None
    tune: dict[str, Choices] = {}
    sweep: dict[str, Choices] = {}
    importance: bool | None = None
    timeout: float | None = Field(None, gt=0)


Data = Annotated[DataSpec, _shorthand_for("source")]
Models = Annotated[
    list[Annotated[ModelSpec, _shorthand_for("model")]],
    BeforeValidator(as_list),
    Field(min_length=1),
]


class ProtocolSpec(Section):
    """One entry of ``protocols``: a split, and what a held-out row may show."""

    split: Reference
    name: Text | None = None
    counters: Counters | None = None
    calibration: int = Field(0, ge=0)
    reserve: int = Field(0, ge=0)
    folds: _SomeNames | None = None
    n_folds: int | None = Field(None, ge=2)
    repeats: int | None = Field(None, ge=1)
    group: str | None = None
    known_share: float | None = Field(None, gt=0, lt=1)
    params: dict[str, Value] = {}
    train_gpus: int | None = Field(None, ge=1)
    budget: int | None = Field(None, ge=0)
    pick: Reference | None = None
    pretrain_on: Annotated[list[Data], BeforeValidator(as_list)] | None = None
    data: Data | None = None
    models: Models | None = None


# The keys that define a protocol and a model's entry. Results record them, to compare two runs.
PROTOCOL_KEYS = tuple(
    key for key in ProtocolSpec.model_fields if key not in ("name", "folds", "data", "models")
)
MODEL_KEYS = tuple(
    key
    for key in ModelSpec.model_fields
    if key not in ("model", "name", "sweep", "importance", "timeout")
)
# The keys of a protocol that only some splits take.
SPLIT_KEYS = ("n_folds", "repeats", "group", "known_share", "params")


class Spec(Section):
    """A whole comparison: the data, the protocols and the models."""

    name: Text
    description: str = ""
    target: Text | None = None  # the time, by default
    data: Data | None = None
    protocols: Annotated[
        list[Annotated[ProtocolSpec, _shorthand_for("split")]],
        BeforeValidator(as_list),
        Field(min_length=1),
    ]
    models: Models | None = None
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, lt=2**32)]], BeforeValidator(as_list), Field(min_length=1)
    ] = [0]
    metrics: Annotated[list[Reference], BeforeValidator(as_list)] = []
    rank_by: str = "log_error"
    compare_to: str | None = None
    importance: bool = False
    timeout: float | None = Field(None, gt=0)
    report: ReportSpec = Field(default_factory=ReportSpec)
