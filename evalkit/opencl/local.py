"""The dataset ``opencl-local``: kernels timed on this machine's own OpenCL device.

They are measured the first time that they are asked for, and kept for reruns. The dataset is
registered by an entry point, since ``data`` may not import this folder.
"""

from functools import cache
from pathlib import Path

import pandas as pd

from evalkit._support.events import listener
from evalkit._support.fingerprint import digest, file_digest
from evalkit._support.storage import cache_dir
from evalkit._support.text import file_name, read_csv, write_csv
from evalkit.data.columns import KEY
from evalkit.data.datasets import Dataset
from evalkit.hardware.device_file import write_device
from evalkit.opencl.calibrate import calibrate
from evalkit.opencl.cases import Case
from evalkit.opencl.kernels.random_kernels import random_kernel
from evalkit.opencl.kernels.suite import SUITE, suite
from evalkit.opencl.session import Session

SEEDS = range(1000, 1200)


def _locate() -> list[Path]:
    """Return the default device's table, measuring it first if it is not in the cache."""
    files = sorted(Path(__file__).parent.rglob("*"))
    code = [file_digest(path) for path in files if path.suffix in (".py", ".cl")]
    with Session() as session:
        hardware = session.device
        version = digest(hardware.driver, code)[:8]
        folder = cache_dir("opencl") / file_name(f"{hardware.name} {version}")
        _announce(
            f"The times of {hardware.name} ({hardware.kind}) are kept in {folder}. "
            "Delete it to measure afresh."
        )
        if not (folder / "measurements.csv").exists():
            _measure(session, folder)
    return [folder / "measurements.csv"]


def _read(files: list[Path]) -> pd.DataFrame:
    return read_csv(files[0], KEY)


@cache
def _announce(message: str) -> None:
    """Show a message once, even if several protocols load the dataset."""
    listener().say(message)


def _measure(session: Session, folder: Path) -> None:
    hardware = session.device

    def kernels(side: int) -> list[Case]:
        random = [random_kernel(seed, side, hardware.largest_group) for seed in SEEDS]
        return [*random, *suite(side // 2), *suite(side)]

    calibration = calibrate(session, kernels)
    rows = calibration.microbenchmarks.assign(family="calibration").to_dict("records")
    for timing in calibration.others:
        if timing.failure:
            listener().say(f"Left out: {timing.failure_message}", "warning")
        else:
            family = "suite" if timing.case.source.path == SUITE else "random"
            rows.append(timing.row(hardware, calibration.device.cache_bytes) | {"family": family})
    table = pd.DataFrame(rows).drop(columns="source_hash")
    write_device(calibration.device, folder / "device.json")
    write_csv(table, folder / "measurements.csv")

    gaps = table.groupby("family")["time_noise"].median()
    noise = ", ".join(f"{family} {gap:.1%}" for family, gap in gaps.items())
    listener().say(f"Median gap between two measurements: {noise}.")


DATASET = Dataset(
    summary="Microbenchmarks, 200 random kernels and 12 ordinary ones, timed on your OpenCL device",
    credit=None,
    read=_read,
    roles={"family": "static"},
    locate=_locate,
)
