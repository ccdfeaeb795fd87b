"""The text of the table of steps that ``evalkit predict`` prints for a trace."""

import pandas as pd

from evalkit._support.errors import listing
from evalkit._support.formatting import seconds


def step_headings(steps: pd.DataFrame) -> list[str]:
    """Give the lines above the table: first what limits the step, then how to read the columns."""
    from evalkit.prediction.steps import LIMIT_PHRASES

    limits = [
        f"On {listing(gpus)}, {LIMIT_PHRASES[str(limit)]} the step."
        for limit, gpus in steps.groupby("limit", sort=False)["gpu"]
    ]
    legend = "The mean step. Only compute is predicted. It and communication include their overlap."
    return [*limits, legend]


def step_columns(steps: pd.DataFrame) -> dict[str, pd.Series]:
    """Format the columns, by title. Only compute is predicted, so only it has an interval."""

    def times(name: str) -> pd.Series:
        return steps[name].round(9).map(lambda time_s: seconds(time_s, plain=True))

    interval = times("compute_low_s") + " - " + times("compute_high_s")
    has_width = steps["compute_low_s"] < steps["compute_high_s"]
    is_measured = steps["compute_low_s"].isna() & steps["step_s"].notna()
    return {
        "GPU": steps["gpu"],
        "Limit": steps["limit"].fillna(""),
        "Step": times("step_s").replace("", "no time"),
        "Compute": times("compute_s"),
        "Its 90% interval": interval.where(has_width, "").mask(is_measured, "measured"),
        "Communication": times("communication_s"),
        "Overlap": times("overlap_s"),
        "Idle": times("idle_s"),
    }
