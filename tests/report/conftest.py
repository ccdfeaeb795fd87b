"""Runs of invented times: some that together support every figure, and one that is hard to draw."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run_bare, small_table, spec_for, write
from report.inspecting import AWKWARD, LONG, QUICK

import evalkit
from evalkit.data.steps import STEP_PARTS, step_of
from evalkit.operators.shapes import with_work
from evalkit.report import write_report

MODELS = Path(__file__).with_name("invented.py")


def invented(kind, name, **keys):
    return {"model": f"{MODELS}:{kind}", "name": name} | keys


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "small"
    return evalkit.load_run(shutil.copytree(Path(__file__).parents[1] / "results/format-1", folder))


@pytest.fixture(scope="session")
def rich(simulated, tmp_path_factory):
    """The papers' models, a sweep, and a series of protocols for each kind of curve."""
    folder = tmp_path_factory.mktemp("rich")
    rows = simulated.frame
    rows = rows[rows["gpu"].isin(["Tesla K20", "GTX 980", "T4"])]
    rows.to_csv(folder / "simulated.csv", index=False)
    sweep = invented("Scaled", "scaled", sweep={"factor": [0.5, 1, 2]})
    models = ["roofline", "karami", "cache-aware", "cache-unaware", sweep]
    new_gpu = {"split": "leave-one-gpu-out", "counters": "own", "reserve": 1}
    cells = {"split": "missing-cells", "repeats": 2, "models": ["matrix-factorization"]}
    protocols = [
        new_gpu | {"name": "new-gpu", "models": models},
        new_gpu | {"name": "calibrated", "calibration": 1},
        {"split": "from-one-gpu"},
        cells | {"name": "most", "known_share": 0.8},
        cells | {"name": "some", "known_share": 0.6},
    ]
    spec = spec_for(folder / "simulated.csv", ["roofline"], protocols, rank_by="mape")
    return run_bare(spec, folder / "run", jobs=1)


@pytest.fixture(scope="session")
def learning(tmp_path_factory):
    """A learning curve, two budgets, permutation importance, and a score of the user's."""
    models = [invented("Scaled", "scaled"), {"model": "linear", "importance": True}]
    protocols = [
        {"name": "all-gpus", "split": "leave-one-gpu-out"},
        {"name": "one-gpu", "split": "leave-one-gpu-out", "train_gpus": 1},
        {"name": "no-runs", "split": "leave-one-gpu-out", "budget": 0, "models": models[:1]},
        {"name": "two-runs", "split": "leave-one-gpu-out", "budget": 2, "models": models[:1]},
    ]
    spec = {"name": "learning", "data": small_table(), "protocols": protocols, "models": models}
    spec |= {"metrics": [f"{MODELS}:worst_error"], "rank_by": "mape"}
    return run_bare(spec, tmp_path_factory.mktemp("learning") / "run", jobs=1)


@pytest.fixture(scope="session")
def stepped(tmp_path_factory):
    """Two steps, of one product and of three, and the product alone, on three GPUs."""
    product = {"kernel": "product", "operator": "gemm", "m": 4096, "n": 4096, "k": 4096}
    launch = with_work(pd.DataFrame([product | {"precision": "fp32"}]))
    steps = [
        step_of(launch.assign(count=count)) | {"kernel": "step", "config": name, "time_s": time_s}
        for name, count, time_s in (("short", 1, 0.03), ("long", 3, 0.07))
    ]
    rows = pd.concat([launch.assign(config="alone", time_s=0.02), pd.DataFrame(steps)])
    rows = rows.merge(pd.DataFrame({"gpu": ["T4", "L4", "H100 SXM"]}), how="cross")
    data = {"source": rows, "roles": {STEP_PARTS: "static"}}
    spec = {"name": "steps", "data": data, "protocols": "whole-steps", "models": "roofline"}
    return run_bare(spec, tmp_path_factory.mktemp("stepped") / "run", jobs=1)


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """25 models, one of them wild and one broken, and 200 kernels with long, marked-up names."""
    folder, random = tmp_path_factory.mktemp("awkward"), np.random.default_rng(0)
    kernels = [AWKWARD, *(LONG.replace("NNN", f"{at:03}") for at in range(199))]
    rows = pd.DataFrame({"kernel": kernels, "intensity": 10 ** random.uniform(-1, 3, 200)})
    rows = rows.merge(pd.DataFrame({"bytes": [1e6, 1e9]}), how="cross")
    rows = rows.merge(pd.DataFrame({"gpu": ["T4", "L4", "=$my_gpu$ <i>"]}), how="cross")
    rows["flops"] = rows["bytes"] * rows.pop("intensity")
    rows["time_s"] = (4e-6 + rows["bytes"] / 2e11 + rows["flops"] / 4e12) * random.lognormal(
        0, 0.2, len(rows)
    )
    rows.loc[rows["kernel"] == AWKWARD, "time_s"] /= 5
    rows.to_csv(folder / "invented.csv", index=False)
    models = [invented("Scaled", AWKWARD), invented("Learned", "_" + LONG, params={"factor": 1.02})]
    models += [invented("Learned", "wild", params={"factor": 1e30}), invented("Patchy", "patchy")]
    models += [invented("Broken", "broken"), "bsp", "constant"]
    models += [
        invented(
            "Scaled", "scaled", sweep={"factor": [round(1.1 + 0.07 * at, 2) for at in range(18)]}
        )
    ]
    by_kernel = {
        "name": "50% of $kernels$",
        "split": "leave-one-kernel-out",
        "n_folds": 2,
        "models": models[:2],
    }
    spec = spec_for(
        folder / "invented.csv", models, ["leave-one-gpu-out", by_kernel], description=AWKWARD
    )
    spec |= {"data": {"source": str(folder / "invented.csv"), "drop": []}, "rank_by": "mape"}
    with pytest.warns(UserWarning, match="Not in the GPU catalogue|faster than"):
        return run_bare(spec | {"name": AWKWARD}, folder / "run", jobs=1)


@pytest.fixture(scope="session")
def awkward_report(awkward, tmp_path_factory):
    options = {"figures": ["leaderboard", "kernel-gpu"], "formats": ["pdf"], "jobs": 1}
    return write_report(awkward, tmp_path_factory.mktemp("awkward-report"), **options).parent


@pytest.fixture(scope="session")
def opencl(tmp_path_factory):
    """One device's rows, one of them mistyped, and a sweep over two parameters. It has a report."""
    folder = tmp_path_factory.mktemp("opencl")
    rows = small_table().query("gpu == 'T4'").assign(tool="opencl", float_add_per_item=1.0)
    rows.loc[rows.index[3], "time_s"] /= 1000
    rows.to_csv(folder / "t.csv", index=False)
    write(folder / "paper.mplstyle", 'figure.facecolor: "#ffeecc"  # cream\n')
    forest = {"model": "random-forest", "sweep": {"n_estimators": [2, 3], "max_depth": [1]}}
    section = QUICK | {"labels": {"roofline": "Roof"}, "width": "one-column"}
    section |= {"models": ["roofline"], "style": str(folder / "paper.mplstyle")}
    spec = spec_for(folder / "t.csv", ["roofline", forest], "leave-one-kernel-out", report=section)
    with pytest.warns(UserWarning, match="impossible"):
        run = run_bare(spec | {"name": "quickstart"}, folder / "quickstart", jobs=1, report=True)
    (folder / "paper.mplstyle").unlink()  # the run folder has its settings
    return run


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Two sets of noisy predictions. One is 4 times too long where data fits in an Ada GPU's L2."""
    folder, random = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    rows = pd.DataFrame({"config": range(150), "bytes": 10 ** random.uniform(5, 10, 150)})
    rows["kernel"] = random.choice(["copy", "scale", "add"], 150)
    rows["flops"] = rows["bytes"] * 10 ** random.uniform(-1, 1, 150)
    l2_mib = {"L4": 48, "L40S": 96, "T4": 4, "H100 SXM": 50, "A10": 6}
    rows = rows.merge(pd.DataFrame({"gpu": list(l2_mib)}), how="cross")
    true_s = 4e-6 + rows["bytes"] / 1e11
    rows["time_s"] = true_s * random.lognormal(0, 0.15, len(rows))
    fits = rows["gpu"].isin(["L4", "L40S"]) & (rows["bytes"] < rows["gpu"].map(l2_mib) * 2**20)
    models = []
    for name, predicted in {"cacheless": true_s * np.where(fits, 4, 1), "noisy": true_s}.items():
        table = rows[["kernel", "config", "gpu"]].assign(predicted_s=predicted)
        table.to_csv(folder / f"{name}.csv", index=False)
        params = {"table": str(folder / f"{name}.csv")}
        models.append({"name": name, "model": "external", "params": params})
    spec = {"name": "planted", "data": rows, "protocols": "leave-one-gpu-out", "models": models}
    return run_bare(spec, folder / "run", jobs=1)
