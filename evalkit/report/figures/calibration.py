"""Error against the number of calibration runs."""

from collections.abc import Iterator

from evalkit.report import _curves as curves
from evalkit.report._plot import Plot
from evalkit.report._view import View

ORDER = 15
NEEDS = "protocols that differ only in `calibration`"


def plots(view: View) -> Iterator[Plot]:
    for protocols in view.series("calibration"):
        xlabel = "Calibration runs of each kernel and GPU (count)"
        yield curves.series_plot(view, "calibration", protocols, "Error against calibration runs", xlabel, str)
