"""What a spec may say. Names of models, splits and columns are checked by their own folders."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from evalkit.spec.data import DataSpec
from evalkit.spec.report import ReportSpec
from evalkit.spec.section import Choices, Names, Reference, Section, Text, Value, as_list, named

Counters = Literal["own", "reference", "none"]


class ModelSpec(Section):
    """One model to compare, or with ``sweep`` several."""

    model: Reference
    name: Text | None = None
    params: dict[str, Value] = {}
    features: Annotated[Names, Field(min_length=1)] | None = None
    per_kernel: bool = False
    fit_scale: bool = False
    base: Annotated["ModelSpec | None", named("model")] = None
    tune: dict[str, Choices] = {}
    sweep: dict[str, Choices] = {}
    importance: bool | None = None
    timeout: float | None = Field(None, gt=0)


Data = Annotated[DataSpec, named("source")]
Models = Annotated[
    list[Annotated[ModelSpec, named("model")]], BeforeValidator(as_list), Field(min_length=1)
]


class ProtocolSpec(Section):
    """A split, and what a held-out row may show."""

    split: Reference
    name: Text | None = None
    counters: Counters | None = None
    calibration: int = Field(0, ge=0)
    reserve: int = Field(0, ge=0)
    folds: Annotated[Names, Field(min_length=1)] | None = None
    n_folds: int | None = Field(None, ge=2)
    repeats: int | None = Field(None, ge=1)
    group: str | None = None
    known_share: float | None = Field(None, gt=0, lt=1)
    params: dict[str, Value] = {}
    train_gpus: int | None = Field(None, ge=1)
    data: Data | None = None
    models: Models | None = None


# What tells one protocol from another, and one model's entry from another, besides their names.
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
    """A whole comparison."""

    name: Text
    description: str = ""
    data: Data | None = None
    protocols: Annotated[
        list[Annotated[ProtocolSpec, named("split")]],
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
