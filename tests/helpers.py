"""Small things that several test files use."""

import os
import shutil
import socket
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import psutil
import pytest

import evalkit
from evalkit.data.steps import STEP_PARTS
from evalkit.protocols.protocol import find_protocol
from evalkit.spec.schema import ProtocolSpec

EVALKIT = [sys.executable, "-m", "evalkit"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
BARE = ["--no-report", "--no-tracking"]
# The built-in models that need a tool, another's published predictions, or an operator's shape.
NOT_FOR_SIMULATED = {"external", "neusight-published", "pipeweave-published", "tile-wave"}
# Parameters that make the slowest models quick, for tests that take every model in turn.
QUICKER = {
    "random-forest": {"n_estimators": 5},
    "xgboost": {"n_estimators": 10},
    "mlp": {"steps": 20},
    "neural-cf": {"steps": 20},
    "neusight": {"steps": 20},
    "xgboost-residual": {"n_estimators": 10},
    "random-forest-tuned": {"trials": 2, "folds": 1},
    "xgboost-tuned": {"trials": 2, "folds": 1},
}


def table_for(split, data):
    """The table as this split needs it. For `whole-steps`, one kernel's rows stand for steps."""
    if split != "whole-steps":
        return data
    parts = pd.Series("[]", data.frame.index).where(data.frame["kernel"] == "dense")
    frame = data.frame.assign(**{STEP_PARTS: parts})
    return replace(data, frame=frame, roles=data.roles | {STEP_PARTS: "static"})


def calibration_for(split, wanted):
    """`whole-steps` takes none."""
    return 0 if split == "whole-steps" else wanted


def protocol(split, **keys):
    if split in ("leave-one-group-out", "top-of-range"):
        keys.setdefault("group", "threads_per_block")
    return find_protocol(ProtocolSpec(split=split, **keys)).spec


def write(path, text):
    Path(path).write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
    return Path(path)


def spec_for(source, models, protocols="leave-one-gpu-out", **keys):
    return {
        "name": "test",
        "data": {"source": str(source)},
        "protocols": protocols,
        "models": models,
    } | keys


def run_bare(spec, out, **options):
    return evalkit.run(spec, out=out, **{"tracking": False, "report": False} | options)


def uncached_models(spec):
    """The names of the spec's models that have a fit which is not in the cache."""
    from evalkit.engine.cache import load_cached
    from evalkit.pipeline import prepare

    plan = prepare(spec)
    load_cached(plan)
    return {fit.entry.name for fit in plan.fits if fit.outcome.status == "pending"}


def small_table():
    """Three invented kernels of four sizes on three GPUs."""
    rows = [
        (
            kernel,
            gpu,
            n,
            n * flops,
            n * 12.0,
            (3e-6 + n * (12 / bandwidth + flops / peak)) * (1.3 + 0.1 * (step % 3)),
        )
        for kernel, flops in (("add", 1.0), ("poly", 200.0), ("exp", 40.0))
        for gpu, bandwidth, peak in (
            ("T4", 3.2e11, 8e12),
            ("L4", 3e11, 3e13),
            ("H100 SXM", 3.35e12, 6.7e13),
        )
        for step, n in enumerate((2**16, 2**19, 2**22, 2**25))
    ]
    return pd.DataFrame(rows, columns=["kernel", "gpu", "problem_size", "flops", "bytes", "time_s"])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def launch_chromium(playwright):
    program = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    if not program:
        pytest.skip("needs Chromium on PATH")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    return playwright.chromium.launch(executable_path=program, args=quiet)
