"""The ``data`` section of a spec."""

import hashlib
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, WrapValidator, model_validator

from evalkit.spec.section import Names, Scalar, Section, as_list, named, path_as_text

if TYPE_CHECKING:
    import pandas as pd

Role = Literal["static", "counter", "timing"]
Outlier = Literal["spikes", "impossible"]


class FrameSource(str):
    """A DataFrame as a source. It is its name, which holds a hash of its content.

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
    """One value or several as a list, with NumPy's numbers as Python's."""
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
    """The titles of a table's columns of times, where it has one for each kernel or each GPU."""

    kernel: Names = []
    gpu: Names = []
    unit: str | None = None

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        if bool(self.kernel) == bool(self.gpu):
            raise ValueError("list the columns of times under either `kernel` or `gpu`")
        return self


class DataSpec(Section):
    """Which measurements to use."""

    source: Annotated[Sources, Field(min_length=1)]
    derive: dict[str, str] = {}
    where: dict[str, Condition] = {}
    require: Names = []
    drop: Annotated[list[Outlier], BeforeValidator(as_list)] = ["spikes", "impossible"]
    configs_per_kernel: int | None = Field(None, ge=1)
    sample_seed: int = Field(0, ge=0)
    columns: dict[str, Annotated[ColumnSpec, named("from")]] = {}
    wide: WideSpec | None = None
    roles: dict[str, Role] = {}
    trust: Names = []
    gpu_names: dict[str, str] = {}
    gpus: Annotated[str | None, BeforeValidator(path_as_text)] = None
    gpu: str | None = None
    gpu_of_file: dict[str, str] = {}
    separator: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
