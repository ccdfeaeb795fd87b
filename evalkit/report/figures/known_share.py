"""The score against the share of (kernel, GPU) pairs that were measured."""

from collections.abc import Iterator

from evalkit.report.plotting import curves
from evalkit.report.render import FigureSpec
from evalkit.report.view import RunView

ORDER = 16
NEEDS = "protocols that differ only in `known_share`"


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    return curves.series_figures(
        view,
        "known_share",
        title="Error against the share of pairs known",
        noun="the known pairs",
        xlabel="Kernel and GPU pairs known",
        tick=lambda share: f"{100 * share:.3g}%",
    )
