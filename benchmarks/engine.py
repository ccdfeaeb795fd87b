"""A cold run against a plain script, and what the cache saves.

An argument gives the configs of each kernel. With 800, each cold run takes about three minutes.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

from _measure import EVALKIT, measure, print_header, print_row, run_spec
from _plain_script import GPU, LABELS, MODELS, WORK

import evalkit
from evalkit.data.load import load_measurements
from evalkit.spec.schema import DataSpec

CONFIGS_PER_KERNEL = 100
WORKERS = 2
FEATURES = WORK + GPU + LABELS
ADDED = {
    "name": "added",
    "model": "random-forest",
    "params": {"n_estimators": 10},
    "features": FEATURES,
}


def write_table(path: Path, configs_per_kernel: int) -> dict[str, Any]:
    """Write a sample of `datacenter` for evalkit and the script to read, and give its spec."""
    sample = DataSpec(source=["datacenter"], configs_per_kernel=configs_per_kernel)
    table = load_measurements(sample, audited=False).frame
    table[["config", "gpu", "time_s", *FEATURES]].to_parquet(path)
    return {
        "name": "engine",
        "data": {"source": str(path), "roles": dict.fromkeys(WORK, "static")},
        "protocols": ["leave-one-gpu-out", "leave-one-kernel-out"],
        "models": ["roofline", *({"model": name, "features": FEATURES} for name in MODELS)],
    }


def main() -> None:
    print_header()
    with tempfile.TemporaryDirectory() as temporary:
        table = Path(temporary, "table.parquet")
        spec = write_table(table, int(sys.argv[1]) if sys.argv[1:] else CONFIGS_PER_KERNEL)
        plain = [sys.executable, str(Path(__file__).with_name("_plain_script.py"))]
        script = measure([*plain, str(table), str(WORKERS)], Path(temporary, "script"))

        folder = Path(temporary, "evalkit")
        jobs = f"--jobs={WORKERS}"
        cold = run_spec(spec, folder, jobs, "--no-report")
        ratio = f"{cold.seconds / script.seconds:.2f}"
        print_row("a cold run", f"{cold}; the script {script}", ratio, "1 or less")

        whole_s = cold.seconds + measure([*EVALKIT, "report", "runs/engine"], folder).seconds
        measure([*EVALKIT, "log", "runs/engine"], folder)  # the report's files
        again = run_spec(spec, folder, jobs)
        said = f"{again}; cold, with its report, {whole_s:.0f} s"
        print_row("the same again", said, f"{again.seconds / whole_s:.1%}", "5%")

        added = run_spec(spec | {"models": [*spec["models"], ADDED]}, folder, jobs)
        fits = evalkit.load_run(folder / "runs/engine").metrics.query("model == 'added'")
        fits_s = (fits["fit_s"] + fits["predict_s"]).sum() / WORKERS
        said = f"{added}; its fits {fits_s:.1f} s on each worker"
        beyond = f"its fits plus {(added.seconds - fits_s) / whole_s:.1%}"
        print_row("one model added", said, beyond, "its fits plus 5%")


if __name__ == "__main__":
    main()
