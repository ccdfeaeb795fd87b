"""This machine's own measurements: its calibration, random kernels and the suite. They are kept for reruns."""

from pathlib import Path

from evalkit.data.device_file import read_device, write_device
from evalkit.events import listener
from evalkit.fingerprint import digest, file_digest
from evalkit.opencl.calibrate import calibrate, side_for
from evalkit.opencl.kernels.generated import random_kernel
from evalkit.opencl.kernels.suite import suite
from evalkit.opencl.measure import measure
from evalkit.opencl.session import Session
from evalkit.storage import cache_dir
from evalkit.text import file_name, write_csv

RANDOM_KERNELS = 200


def local_measurements() -> list[Path]:
    """A table for each family of kernels, named after it. Whatever is missing is measured now."""
    with Session() as session:
        hardware = session.device
        code = [file_digest(path) for path in sorted(Path(__file__).parent.rglob("*")) if path.suffix in (".py", ".cl")]
        folder = cache_dir("opencl") / file_name(f"{hardware.name} {digest(hardware.driver, code)[:8]}")
        listener().say(f"Device: {hardware.name} ({hardware.kind}). Delete {folder} to measure it afresh.")
        tables = {name: folder / f"{name}.csv" for name in ("calibration", "random", "suite")}
        if not (tables["calibration"].exists() and (folder / "device.json").exists()):
            device, rows = calibrate(session)
            write_csv(rows, tables["calibration"])
            write_device(device, folder / "device.json")
        cache_bytes = read_device(folder / "device.json").cache_bytes
        side = side_for(hardware, cache_bytes)
        families = {
            "random": [random_kernel(seed, side, hardware.largest_group) for seed in range(RANDOM_KERNELS)],
            "suite": [*suite(side // 2), *suite(side)],
        }
        for name, cases in families.items():
            for failure in measure(session, cases, tables[name], cache_bytes, f"Timing the {name} kernels").failures:
                listener().say(failure, "warning")
    return [path for path in tables.values() if path.exists()]
