"""The precisions that a GPU is rated at, and how people spell them."""

from dataclasses import dataclass

GIGA = 1e9
TERA = 1e12


@dataclass(frozen=True)
class Precision:
    """Where a precision's peak comes from.

    Attributes
    ----------
    rating
        The catalogue's column. With none, the peak is that of the fp32 lanes.
    unit
        Operations per second in one unit of that column.
    same_as
        A precision with the same peak, whose rating is used where the GPU has none for this one.
    wider
        The precision that the work is assumed to run in, on a GPU that lacks this one.
    at_rated_clock
        Whether the rating holds at the catalogue's ``rated_clock_mhz``, not at the boost clock.
    """

    rating: str | None = None
    unit: float = TERA
    same_as: str | None = None
    wider: str | None = None
    at_rated_clock: bool = False


PRECISIONS = {
    "fp64": Precision("fp64_gflops", unit=GIGA),
    "fp64_matrix": Precision("fp64_matrix_tflops", same_as="fp64"),
    "fp32": Precision(),
    "int32": Precision(),
    "fp32_matrix": Precision("fp32_matrix_tflops", same_as="fp32"),
    "tf32": Precision("tf32_tflops", wider="fp32_matrix", at_rated_clock=True),
    "fp16": Precision("fp16_tflops", same_as="bf16", wider="fp32_matrix", at_rated_clock=True),
    "bf16": Precision("bf16_tflops", wider="fp16", at_rated_clock=True),
    "fp8": Precision("fp8_tflops", wider="bf16", at_rated_clock=True),
    "int8": Precision("int8_tops", wider="bf16", at_rated_clock=True),
    "int4": Precision("int4_tops", wider="int8", at_rated_clock=True),
    "fp4": Precision("fp4_tflops", wider="fp8", at_rated_clock=True),
}

RATED_CLOCK = "rated_clock_mhz"
RATINGS = tuple(precision.rating for precision in PRECISIONS.values() if precision.rating)
"""The catalogue's columns that hold a peak."""

ON_MATRIX_UNITS = {"fp64": "fp64_matrix", "fp32": "fp32_matrix"}
"""The precisions that run faster on some GPUs when the work is a matrix product."""

_SPELLINGS = {
    "fp64": ("float64", "f64", "double"),
    "fp32": ("float32", "f32", "float", "single"),
    "int32": ("int", "i32"),
    "tf32": ("tfloat32", "tensorfloat32", "xf32"),
    "fp16": ("float16", "f16", "half"),
    "bf16": ("bfloat16",),
    "fp8": ("float8", "f8", "e4m3", "e5m2", "float8_e4m3fn", "float8_e5m2"),
    "int8": ("i8", "s8", "uint8", "u8"),
    "int4": ("i4", "s4", "uint4", "u4"),
    "fp4": ("nvfp4", "mxfp4", "f4", "e2m1", "float4_e2m1fn_x2"),
}
_PRECISION_OF = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}


def precision_name(spelling: object) -> str:
    """Return evalkit's name for a precision, such as bf16 for ``torch.bfloat16``.

    An unknown spelling is returned in lower case.
    """
    plain = str(spelling).strip().lower().removeprefix("torch.")
    return _PRECISION_OF.get(plain, plain)


def is_precision(spelling: object) -> bool:
    """Tell whether this names a precision that GPUs are rated at."""
    return precision_name(spelling) in PRECISIONS
