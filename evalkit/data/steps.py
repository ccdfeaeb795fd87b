"""Whole steps, such as one training iteration: rows whose time is a sum over workloads.

A step lists its workloads as JSON in the column ``step_parts``. So it is selected, hashed, scored
and stored like any other row.
"""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import GPU
from evalkit.data.table import config_from
from evalkit.operators.shapes import DIMENSIONS

STEP_PARTS = "step_parts"
IN_STEP = "in_step"
"""A column that is 1 on a step's workloads. They run back to back, which hides the host's time."""
QUEUED_LAUNCH_S = 2.7e-6
"""The largest launch overhead of a kernel inside a step. One that is timed alone pays more."""


@dataclass(frozen=True)
class Parts:
    """The workloads of some steps, expanded into rows that a model can predict.

    Attributes
    ----------
    rows
        One row for each workload of each step, on that step's GPU.
    owner
        For each of them, the position of its step in the original table.
    count
        For each of them, how often its step runs it.
    """

    rows: pd.DataFrame
    owner: np.ndarray
    count: np.ndarray

    def total(self, seconds: np.ndarray) -> np.ndarray:
        """Sum the workloads' times into each step's. It is missing if any workload's is."""
        return np.bincount(self.owner, weights=self.count * seconds)


def launch_paid(rows: pd.DataFrame, floor_s: "float | pd.Series") -> pd.Series:
    """Return each row's launch overhead: ``floor_s``, capped at ``QUEUED_LAUNCH_S`` in a step."""
    floors = pd.Series(floor_s, rows.index)
    return floors.mask(column(rows, IN_STEP) > 0, floors.clip(upper=QUEUED_LAUNCH_S))


def step_of(launches: pd.DataFrame) -> dict[str, object]:
    """Summarise a step's launches as the columns of its one row.

    ``launches`` has a ``kernel``, an operator's shape, ``precision``, ``flops``, ``bytes`` and a
    ``count``. Those that are not fp32 must share one precision, which becomes the step's.
    """
    description = [name for name in launches if name != "count"]
    parts = launches.groupby(description, dropna=False, as_index=False)["count"].sum()
    parts["config"] = config_from(parts, [name for name in DIMENSIONS if name in parts])
    (precision,) = set(parts["precision"]) - {"fp32"} or {"fp32"}
    return {
        "precision": precision,
        "flops": parts["flops"] @ parts["count"],
        "bytes": parts["bytes"] @ parts["count"],
        STEP_PARTS: json.dumps([part.dropna().to_dict() for _, part in parts.iterrows()]),
    }


def is_step(rows: pd.DataFrame) -> np.ndarray:
    """Return whether each row is a step."""
    return column(rows, STEP_PARTS).notna().to_numpy()


def parts_of(rows: pd.DataFrame) -> Parts:
    """Expand steps into their workloads. Any other row is kept, as its own single part.

    ``rows`` must have their GPU specifications.
    """
    rows = rows.reset_index(drop=True)
    steps = is_step(rows)
    plain = rows[~steps].drop(columns=STEP_PARTS, errors="ignore").assign(count=1.0)
    pieces = [plain, *(_workloads(rows.loc[[at]]) for at in np.flatnonzero(steps))]
    workloads = pd.concat(pieces)
    count = workloads.pop("count").to_numpy(float)
    return Parts(workloads.reset_index(drop=True), workloads.index.to_numpy(), count)


def _workloads(step: pd.DataFrame) -> pd.DataFrame:
    """Expand a frame of one step into its workloads, which all keep the step's index."""
    parts = pd.DataFrame(json.loads(step[STEP_PARTS].item()))
    on_gpu = step[step.columns.intersection(["gpu", "tool", *GPU])].join(parts, how="cross")
    peak = on_gpu["peak_flops"].mask(on_gpu["precision"] == "fp32", on_gpu["peak_fp32_flops"])
    workloads = on_gpu.assign(peak_flops=peak, **{IN_STEP: 1.0})
    return workloads.set_axis(step.index.repeat(len(parts)))
