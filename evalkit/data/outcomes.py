"""Prepare a target other than time: complete the outcomes of each run, and check the target.

Time, power and energy are the outcomes. Energy is mean power times time, so any two give the third.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, unknown
from evalkit._support.frames import column
from evalkit.data.columns import KEY, KNOWN_ROLES, OUTCOMES, Target
from evalkit.data.findings import Finding
from evalkit.data.table import Measurements
from evalkit.spec.schema import DataSpec

# A power sensor is read over a longer span than the kernel, so the three never agree exactly.
_WIDEST_DISAGREEMENT = 1.5
_ANOTHER_UNIT = 10  # no sensor explains a disagreement by this factor


def with_target_role(spec: DataSpec, target: Target) -> DataSpec:
    """Give the target the role ``timing``, so that no model sees it or a column derived from it."""
    if target.column in OUTCOMES:
        return spec
    if KNOWN_ROLES.get(target.column) == "static":
        raise InputError(
            f"`{target.column}` is known before a run, so it cannot be the `target`. Name a "
            f"measured column, such as {listing(OUTCOMES)}.",
            (),
        )
    return spec.model_copy(update={"roles": spec.roles | {target.column: "timing"}})


def with_outcomes(frame: pd.DataFrame, names: Collection[str] = OUTCOMES) -> pd.DataFrame:
    """Fill each blank of the outcomes ``names`` from the other two, where a row has both."""
    time, power, energy = (column(frame, name) for name in OUTCOMES)
    implied = {"time_s": energy / power, "power_w": energy / time, "energy_j": power * time}
    for name in names:
        values = implied[name].where(np.isfinite(implied[name]) & (implied[name] > 0))
        if values.notna().any():
            frame = frame.assign(**{name: column(frame, name).fillna(values)})
    return frame


def refuse_absent_target(frame: pd.DataFrame, target: Target) -> None:
    """Raise ``InputError`` if no row has the target."""
    if column(frame, target.column).notna().any():
        return
    if target.column not in (*OUTCOMES, *frame):
        names = dict.fromkeys([*OUTCOMES, *frame.select_dtypes("number")])
        raise InputError(unknown("target", target.column, names), ())
    raise InputError(
        f"no row has the target, `{target.column}`. Add it, or change `target`.", ("source",)
    )


def keep_rows_with_target(data: Measurements) -> None:
    """Leave out the rows that lack the target, and refuse a value that is no positive number."""
    name = data.target.column
    frame = with_outcomes(data.frame)
    data.roles |= dict.fromkeys(frame.columns.intersection(list(OUTCOMES)), "timing")
    refuse_absent_target(frame, data.target)
    if not pd.api.types.is_numeric_dtype(frame[name]):
        raise InputError(f"`{name}` is text, so it cannot be the `target`. Name a number.", ())
    if (frame[name] <= 0).any():
        kernel, config, gpu, value = frame.loc[frame[name] <= 0, [*KEY, name]].iloc[0]
        raise InputError(
            f'`{name}` is {value:g} for "{kernel}" ({config}) on {gpu}, and a target must be above '
            "zero. Correct it or blank it.",
            ("source",),
        )
    blank = frame[name].isna()
    if blank.any():
        wording = "Left out {rows:,} of {of:,} rows, which have no `{column}`."
        data.findings.append(
            Finding.of(
                "no-target", wording, "warning", rows=blank.sum(), of=len(frame), column=name
            )
        )
    data.frame = frame[~blank]
    data.findings += _disagreement_findings(data.frame, data.target)


def _disagreement_findings(frame: pd.DataFrame, target: Target) -> list[Finding]:
    """Warn of the GPUs whose energy is far from their power times their time.

    Raises ``InputError`` if the target is one of those three, and only a wrong unit explains it.
    """
    time, power, energy = (column(frame, name) for name in OUTCOMES)
    ratios = (energy / (power * time)).groupby(frame["gpu"]).median()
    wrong = ratios[(ratios > _WIDEST_DISAGREEMENT) | (ratios < 1 / _WIDEST_DISAGREEMENT)]
    if wrong.empty:
        return []
    worst = np.log(wrong).abs().idxmax()
    if target.column in OUTCOMES and not 1 / _ANOTHER_UNIT < wrong[worst] < _ANOTHER_UNIT:
        raise InputError(
            f"On {worst}, `energy_j` is about {wrong[worst]:.3g} times `power_w` × `time_s`, so "
            "one of them has the wrong unit or covers several launches. Correct it, or remove it: "
            "any two give the third.",
            ("source",),
        )
    finding = Finding.of(
        "outcomes-disagree",
        "On {gpus}, `energy_j` is about {factor:.3g} times `power_w` × `time_s`.",
        "warning",
        advice="Check their units, and that the energy is of one launch.",
        gpus=list(wrong.index),
        factor=wrong.median(),
    )
    return [finding]
