"""The score against the number of calibration runs."""

from collections.abc import Iterator

from evalkit.report.plotting import curves
from evalkit.report.render import FigureSpec
from evalkit.report.view import RunView

ORDER = 15
NEEDS = "protocols that differ only in `calibration`"


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    return curves.series_figures(
        view,
        "calibration",
        title="Error against calibration runs",
        noun="the calibration runs",
        xlabel="Calibration runs of each kernel and GPU",
        tick=str,
    )
