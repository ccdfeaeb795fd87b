"""The saved view in which MLflow's UI shows an experiment as a leaderboard."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from evalkit.tracking.records import Record
from evalkit.tracking.store import every_page

if TYPE_CHECKING:
    from mlflow import MlflowClient

LOGGED_AT = "evalkit.logged_at"  # an experiment's tag
POSITION = "evalkit.position"  # a run's tag, by which the view sorts and filters
SUPERSEDED_POSITION = "superseded"
_VIEW = "leaderboard"
VIEW_TAG = f"mlflow.sharedViewState.{_VIEW}"

# In pixels. The run's name takes the room that the metrics leave in a window of 1,280.
_ROOM = 865
_LEAST_NAME_WIDTH = 250
_RANK_WIDTH = 70
_METRIC_WIDTH = 88
_WHOLE_NUMBER_WIDTH = 190
_TAG_WIDTHS = {"standing": 360}
_TAG_WIDTH = 190
# MLflow prints a metric with all its digits, and cuts off those that do not fit. Outside this range
# that would hide its size: 1.01e-07 would read as 1.013343...
_LEGIBLE_WHEN_CUT = (1e-3, 1e6)


def view_of(records: Sequence[Record], metrics: Iterable[str], tags: Iterable[str]) -> str:
    """Return the JSON of a view with these columns. MLflow hides the metrics that it omits."""
    widths = {f"metrics.`{name}`": _metric_width(records, name) for name in metrics}
    name_width = max(_LEAST_NAME_WIDTH, _ROOM - sum(widths.values()))
    widths |= {f"tags.`{name}`": _TAG_WIDTHS.get(name, _TAG_WIDTH) for name in tags}
    state = {
        "selectedColumns": list(widths),
        "columnOrder": list(widths),
        "columnWidths": widths | {"attributes.`Run Name`": name_width},
        "searchFilter": f"tags.`{POSITION}` != '{SUPERSEDED_POSITION}'",
        "orderByKey": f"tags.`{POSITION}`",
        "orderByAsc": True,
    }
    # The name lists it in the UI's menu of views.
    return json.dumps({"name": "Leaderboard", "createdAt": 0, "state": json.dumps(state)})


def _metric_width(records: Sequence[Record], name: str) -> int:
    if name == "rank":
        return _RANK_WIDTH
    low, high = _LEGIBLE_WHEN_CUT
    values = (abs(record.metrics.get(name, 0)) for record in records)
    fits = all(value == 0 or low <= value < high for value in values)
    return _METRIC_WIDTH if fits else _WHOLE_NUMBER_WIDTH


def leaderboards(client: "MlflowClient", base: str) -> dict[str, str]:
    """Return the address of each experiment that evalkit has logged, the latest first."""
    ours = [found for found in every_page(client.search_experiments) if LOGGED_AT in found.tags]
    ours.sort(key=lambda experiment: -float(experiment.tags[LOGGED_AT]))
    query = f"workflowType=machine_learning&viewStateShareKey={_VIEW}"
    return {
        found.name: f"{base.rstrip('/')}/#/experiments/{found.experiment_id}/runs?{query}"
        for found in ours
    }
