"""What a spec may say. Names of models, splits and columns are checked later, by the parts that own them."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from evalkit.spec.report import ReportSpec

Role = Literal["static", "counter", "timing"]
Counters = Literal["own", "reference", "none"]
Scalar = str | int | float | bool


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_list(value: Any) -> Any:
    if value is None:
        return None
    values = value if isinstance(value, list | tuple) else [value]
    return list(map(_path_as_text, values))


def _named(key: str) -> BeforeValidator:
    """Accept a bare value as short for ``{key: value}``."""
    return BeforeValidator(lambda value: value if isinstance(value, dict | BaseModel | None) else {key: value})


Names = Annotated[list[str], BeforeValidator(_as_list)]
Choices = Annotated[list[Any], BeforeValidator(_as_list), Field(min_length=1)]
Text = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", populate_by_name=True, coerce_numbers_to_str=True, protected_namespaces=(), defer_build=True
    )


class ColumnSpec(Section):
    """Where one of evalkit's columns comes from in the user's file."""

    source: Names = Field([], alias="from")
    unit: str | None = None
    value: Scalar | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.source) == (self.value is not None):
            raise ValueError("give either `from`, a column of the file, or `value`, the same for every row")
        return self


class DataSpec(Section):
    """Which measurements to use."""

    source: Annotated[Names, Field(min_length=1)]
    where: dict[str, Choices] = {}
    require: Names = []
    configs_per_kernel: int | None = Field(None, ge=1)
    sample_seed: int = Field(0, ge=0)
    columns: dict[str, Annotated[ColumnSpec, _named("from")]] = {}
    roles: dict[str, Role] = {}
    trust: Names = []
    gpu_names: dict[str, str] = {}
    gpus: Annotated[str | None, BeforeValidator(_path_as_text)] = None
    gpu: str | None = None
    separator: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None


class ModelSpec(Section):
    """One model to compare, or with ``sweep`` several."""

    model: Text
    name: Text | None = None
    params: dict[str, Any] = {}
    features: Annotated[Names, Field(min_length=1)] | None = None
    per_kernel: bool = False
    fit_scale: bool = False
    tune: dict[str, Choices] = {}
    sweep: dict[str, Choices] = {}
    timeout: float | None = Field(None, gt=0)


Data = Annotated[DataSpec, _named("source")]
Models = Annotated[list[Annotated[ModelSpec, _named("model")]], BeforeValidator(_as_list), Field(min_length=1)]


class ProtocolSpec(Section):
    """A split, and what a held-out row may show."""

    split: Text
    name: Text | None = None
    counters: Counters | None = None
    calibration: int = Field(0, ge=0)
    reserve: int = Field(0, ge=0)
    folds: Annotated[Names, Field(min_length=1)] | None = None
    n_folds: int | None = Field(None, ge=2)
    repeats: int | None = Field(None, ge=1)
    group: str | None = None
    known_share: float | None = Field(None, gt=0, lt=1)
    data: Data | None = None
    models: Models | None = None


class Spec(Section):
    """A whole comparison."""

    name: Text
    description: str = ""
    data: Data | None = None
    protocols: Annotated[list[Annotated[ProtocolSpec, _named("split")]], BeforeValidator(_as_list), Field(min_length=1)]
    models: Models | None = None
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], BeforeValidator(_as_list), Field(min_length=1)] = [0]
    rank_by: str = "mape"
    compare_to: str | None = None
    timeout: float | None = Field(None, gt=0)
    report: ReportSpec = Field(default_factory=ReportSpec)
