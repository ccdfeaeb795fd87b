"""The device file that ``evalkit opencl calibrate`` writes: the cost of each class of work."""

import json
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evalkit._support.errors import InputError, unknown
from evalkit._support.storage import atomic
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.hardware.peaks import FLOPS_PER_FMA, HZ_PER_MHZ
from evalkit.hardware.precisions import GIGA
from evalkit.hardware.roofline import BYTES_PER_MIB
from evalkit.hardware.source_counts import CLASSES

FORMAT = 1
PUBLISHED_CACHE_BYTES = 48 * 1024  # the 12,288 floats of Pöppl and Herz

Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Repeat = Literal["linear", "once", "shadowed", "hyperbolic"]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Cost(_Section):
    """The cost of one operation on x work items: ``per_item_s * x + fixed_s``.

    ``repeat`` names the curve by which the cost grows when a work item repeats the operation, and
    ``parameter`` is that curve's constant.
    """

    per_item_s: Amount
    fixed_s: Amount = 0.0
    repeat: Repeat = "linear"
    parameter: Amount = 0.0


class Copy(_Section):
    """The cost of copies in one direction: a line, and the (bytes, seconds) it was fitted to."""

    latency_s: Amount
    per_byte_s: Amount
    measured: list[tuple[Positive, Positive]] = []


class Costs(_Section):
    """The costs of an empty kernel, ``base``, and of each class of operation.

    Groups of g items multiply the time by 1 + the sum of B exp(-g / t) over ``work_group``'s
    pairs (B, t).
    """

    base: Cost
    classes: dict[str, Cost]
    work_group: list[tuple[Amount, Positive]] = []


class CalibratedDevice(_Section):
    """A device's costs, and what it reports of itself.

    ``noise`` is the median relative gap between two measurements of one microbenchmark.
    """

    format: int = FORMAT
    name: Annotated[str, Field(min_length=1)]
    kind: str
    origin: str
    vendor: str | None = None
    compute_units: Positive | None = None
    clock_mhz: Positive | None = None
    reported_cache_bytes: Positive | None = None
    peak_fp32_flops: Positive | None = None
    bandwidth_bytes_s: Positive | None = None
    cache_bytes: Positive
    noise: Amount | None = None
    fit_error: Amount | None = None
    copy_in: Copy
    copy_out: Copy
    costs: Costs


def read_device(path: Path) -> CalibratedDevice:
    """Read a device file. One that is damaged or of another format raises ``InputError``."""
    fix = "Make one with `evalkit opencl calibrate`."
    try:
        content = json.loads(path.read_text("utf-8"))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. {fix}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a device file ({error}). {fix}") from None
    if not isinstance(content, dict) or "format" not in content:
        raise InputError(f"{path}: is not a device file, having no `format`. {fix}")
    if content["format"] != FORMAT:
        raise InputError(
            f"{path}: has format {content['format']}, and this evalkit reads format {FORMAT}. {fix}"
        )
    try:
        device = CalibratedDevice.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{path}: `{place}`: {first['msg'].lower()}. {fix}") from None
    unknown_classes = sorted(set(device.costs.classes).difference(CLASSES))
    if unknown_classes:
        raise InputError(f"{path}: {unknown('class', unknown_classes[0], CLASSES)}")
    return device


def write_device(device: CalibratedDevice, path: Path) -> None:
    """Write a device file, whole or not at all."""
    with atomic(path) as temporary:
        temporary.write_text(device.model_dump_json(indent=1, exclude_none=True) + "\n", "utf-8")


def gpu_row(path: Path) -> pd.DataFrame:
    """Convert a device file to a row of the catalogue. Its bandwidth and lanes are as measured."""
    device = read_device(path)
    given: dict[str, str | float | None] = {
        "gpu": device.name,
        "vendor": device.vendor or None,
        "sm_count": device.compute_units,
        "clock_mhz": device.clock_mhz,
        "unconfirmed": "fp32_lanes_per_sm|bandwidth_gb_s|l2_mib",
    }
    if device.peak_fp32_flops and device.clock_mhz and device.compute_units:
        flops_of_one_lane = FLOPS_PER_FMA * HZ_PER_MHZ * device.clock_mhz * device.compute_units
        given["fp32_lanes_per_sm"] = device.peak_fp32_flops / flops_of_one_lane
    if device.bandwidth_bytes_s:
        given["bandwidth_gb_s"] = device.bandwidth_bytes_s / GIGA
    if device.reported_cache_bytes:
        given["l2_mib"] = device.reported_cache_bytes / BYTES_PER_MIB
    types = built_in_catalogue().table.reset_index().dtypes
    return pd.DataFrame([given], columns=types.index).astype(types)
