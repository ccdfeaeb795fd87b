"""Add up a program's kernels: a trace's step, or a language model's prefill and decoding."""

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.formatting import figures
from evalkit._support.frames import column
from evalkit.data.columns import WORKLOAD
from evalkit.data.findings import Finding
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.precisions import GIGA
from evalkit.prediction.assumptions import TIME_COLUMNS, flag_rows
from evalkit.prediction.programs import Generation, Program
from evalkit.prediction.work import BYTES_PER_GIB

PROGRAM_COLUMNS = ["phase", "operator", "flops", "bytes", "share"]

_PREDICTED = [*TIME_COLUMNS, "limit", "source_gpu", "source_s", "bandwidth_bytes_s"]
_NEARLY_FULL = 0.9  # the share of a GPU's memory that vLLM uses by default
_MILLION = 1e6


def program_rows(
    program: Program, predicted: pd.DataFrame, catalogue: Catalogue
) -> tuple[pd.DataFrame, list[Finding]]:
    """Give each of a program's launches its time on each GPU of ``predicted``.

    ``predicted`` has a row for each workload on each GPU. Those of other workloads are dropped.
    """
    times = predicted.reindex(columns=["gpu", *WORKLOAD, "assumed", *_PREDICTED])
    gpus = times[["gpu"]].drop_duplicates()
    rows = gpus.merge(program.launches, how="cross").merge(times, "left", ["gpu", *WORKLOAD])
    rows["assumed"] = rows["assumed"].fillna("")
    rows["limit"] = rows["limit"].astype("str")

    findings = []
    if program.generation:
        findings += _blank_where_too_large(rows, program.generation, catalogue)
        findings += _hold_to_bandwidth(rows, catalogue)
    rows["weight"] = rows["launches"]
    rows["total_s"] = rows["launches"] * rows["predicted_s"]
    rows["speedup"] = rows["source_s"] / rows["predicted_s"]
    total_s = rows.groupby("gpu")["total_s"].sum(skipna=False)
    rows["share"] = rows["total_s"] / rows["gpu"].map(total_s)
    return rows, [*findings, _scope(program)]


def _memory_gib(run: Generation) -> tuple[float, float]:
    """Return the memory for the weights, and for the cache when the last token is generated."""
    cached = run.decoder.cached_bytes(run.batch, run.longest_context)
    return run.decoder.weight_bytes() / BYTES_PER_GIB, cached / BYTES_PER_GIB


def refuse_too_large(run: Generation, gpu: str, catalogue: Catalogue) -> None:
    """Refuse a GPU that cannot hold the weights and the cache."""
    needed = sum(_memory_gib(run))
    memory = catalogue.lookup(pd.Series([gpu]))("memory_gib").iloc[0]
    if needed > memory:
        raise InputError(
            f"The model needs {figures(needed)} GiB, and does not fit on {gpu} ({memory:.3g} GiB). "
            "Name another GPU after --on, or lower --batch, --prompt or --precision."
        )


def _blank_where_too_large(
    rows: pd.DataFrame, run: Generation, catalogue: Catalogue
) -> list[Finding]:
    """Remove every time on a GPU that cannot hold the weights and the cache."""
    weights, cache = _memory_gib(run)
    needed = weights + cache
    memory = catalogue.lookup(rows["gpu"])("memory_gib")
    too_large = needed > memory
    rows.loc[too_large, TIME_COLUMNS] = np.nan
    rows.loc[too_large, ["limit", "assumed"]] = "memory", "does-not-fit"

    sizes = {"needed": figures(needed), "weights": figures(weights), "cache": figures(cache)}
    cases = {
        "does-not-fit": (
            too_large,
            "The model does not fit on {gpus}. It needs {needed} GiB: {weights} for the weights "
            "and {cache} for the cache. No time is given.",
        ),
        "nearly-full": (
            ~too_large & (needed > _NEARLY_FULL * memory),
            "The weights and the cache, {needed} GiB, nearly fill {gpus}. A framework needs "
            "working memory too, so it may not fit in practice.",
        ),
        "unknown-memory": (
            memory.isna(),
            "The memory of {gpus} is not known, so {needed} GiB is assumed to fit. Give its "
            "`memory_gib` in a table after `--gpus`.",
        ),
    }
    named = rows["gpu"] + memory.map(" ({:.3g} GiB)".format).where(memory.notna(), "")
    return [
        Finding.of(kind, wording, "warning", gpus=list(named[chosen].unique()), **sizes)
        for kind, (chosen, wording) in cases.items()
        if chosen.any()
    ]


def _hold_to_bandwidth(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Raise each time to that of reading the launch's weights and cache from DRAM.

    A saved model, or a kernel that was timed in a loop, may have found them in the L2 cache. In a
    real pass, every other layer's weights go through that cache between two launches.
    """
    listed = catalogue.lookup(rows["gpu"])("bandwidth_gb_s") * GIGA
    reading_s = rows["streamed_bytes"] / column(rows, "bandwidth_bytes_s").fillna(listed)
    too_fast = rows["predicted_s"] < reading_s
    rows[TIME_COLUMNS] = rows[TIME_COLUMNS].clip(lower=reading_s, axis=0)
    rows.loc[too_fast, "limit"] = "dram"
    return flag_rows(
        rows,
        too_fast,
        "weights-from-dram",
        "The times of {workloads} were raised to that of reading the weights and cache from DRAM.",
        "notice",
    )


def _scope(program: Program) -> Finding:
    wording = "These are the times of one GPU's kernels. "
    if program.generation:
        wording += (
            "A serving framework adds its own: in one public benchmark of vLLM, whole requests "
            "took from 1.0 to 3.7 times the kernels' predicted sum."
        )
    else:
        wording += (
            "Python, data loading, copies and the gaps between launches come on top. A trace does "
            "not show whether the whole program fits in memory."
        )
    return Finding.of("kernels-only", wording)


def _sum_by_gpu(rows: pd.DataFrame, divisor: float) -> pd.DataFrame:
    """Sum the times and the ends of their intervals. A GPU that lacks a time has no sum."""
    times = rows[TIME_COLUMNS].mul(rows["launches"] / divisor, axis=0)
    return times.groupby(rows["gpu"], sort=False).sum(skipna=False)


def traced_steps(program: Program, rows: pd.DataFrame) -> pd.DataFrame:
    """Give the kernel time of a trace's mean step on each GPU, and that of each phase."""
    steps = _sum_by_gpu(rows, program.steps).rename(columns={"predicted_s": "step_s"})
    for phase in ("forward", "backward", "optimizer"):
        in_phase = _sum_by_gpu(rows[rows["phase"] == phase], program.steps)["predicted_s"]
        steps[f"{phase}_s"] = in_phase.reindex(steps.index, fill_value=0.0)
    return steps.assign(steps=program.steps).reset_index()


def generation_steps(run: Generation, rows: pd.DataFrame, catalogue: Catalogue) -> pd.DataFrame:
    """Give a language model's prefill, one step of its decoding, and its memory, on each GPU."""
    prefill = _sum_by_gpu(rows[rows["phase"] == "prefill"], 1)
    decode = _sum_by_gpu(rows[rows["phase"] == "decode"], run.generate)
    weights, cache = _memory_gib(run)
    available = catalogue.lookup(prefill.index.to_series())("memory_gib")
    too_large = rows["assumed"].str.contains("does-not-fit").groupby(rows["gpu"], sort=False).any()
    steps = {
        "prefill_s": prefill["predicted_s"],
        "decode_s": decode["predicted_s"],
        "tokens_per_s": run.batch / decode["predicted_s"],
        "memory_gib": weights + cache,
        "fits": (~too_large).astype("boolean").mask(available.isna()),
        "prefill_low_s": prefill["low_s"],
        "prefill_high_s": prefill["high_s"],
        "decode_low_s": decode["low_s"],
        "decode_high_s": decode["high_s"],
        "weights_gib": weights,
        "cache_gib": cache,
        "gpu_memory_gib": available,
    }
    return pd.DataFrame(steps).reset_index()


def million_tokens_s(run: Generation, steps: pd.DataFrame) -> pd.Series:
    """Compute the time to generate a million tokens, with the prefill of their prompts."""
    batch_s = steps["prefill_s"] + run.generate * steps["decode_s"]
    return batch_s * _MILLION / (run.batch * run.generate)
