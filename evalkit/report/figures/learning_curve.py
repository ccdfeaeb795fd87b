"""The score against the number of GPUs that a model was trained on."""

from collections.abc import Iterator

from evalkit.report.plotting import curves
from evalkit.report.render import FigureSpec
from evalkit.report.view import RunView

ORDER = 17
NEEDS = "protocols that differ only in `train_gpus`"


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    return curves.series_figures(
        view,
        "train_gpus",
        title="Learning curve",
        noun="the training GPUs",
        xlabel="Training GPUs",
        tick=lambda number: "all" if number is None else str(number),
    )
