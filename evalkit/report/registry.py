"""Find the figures in ``figures/`` by name, for a report and as functions for a notebook."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import Any, Protocol

from matplotlib.figure import Figure

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.text import file_name
from evalkit.report import captions
from evalkit.report.options import ALL_FIGURES, FIGURE_MODULES
from evalkit.report.render import FigureSpec, draw_figure
from evalkit.report.text import join_names
from evalkit.report.theme import use_style
from evalkit.report.view import RunLike, RunView, as_run


@cache
def figure_modules() -> dict[str, ModuleType]:
    """Import every figure's module. Return them by name, in the report's order."""
    modules = {name: import_module(path) for name, path in FIGURE_MODULES.items()}
    return dict(sorted(modules.items(), key=lambda item: item[1].ORDER))


def chosen_kinds(view: RunView) -> list[str]:
    """List the kinds of figure to draw: those that the user named, or else the default ones.

    A figure whose module sets ``ON_REQUEST`` is not a default, unless it shows the user's ``by``.
    """
    named = view.options.figures
    if named:
        return list(figure_modules() if ALL_FIGURES in named else dict.fromkeys(named))
    return [
        kind
        for kind, module in figure_modules().items()
        if not hasattr(module, "ON_REQUEST") or (view.options.by and hasattr(module, "TAKES_BY"))
    ]


def figures_of_report(view: RunView) -> list[FigureSpec]:
    """List the figures of a run's report. Warn of any that the user chose and the run lacks."""
    specs = []
    for kind in chosen_kinds(view):
        found = list(figures_of_kind(view, kind))
        if not found and kind in (view.options.figures or ()):
            needs = figure_modules()[kind].NEEDS
            listener().say(f"{kind} is not drawn. It needs {needs}.", "warning")
        specs += found
    return specs


def figures_of_kind(view: RunView, kind: str) -> Iterator[FigureSpec]:
    """Yield one module's figures, each with a unique file name and its complete caption."""
    with use_style(view.options.style):  # how many rows and columns fit depends on the text size
        specs = list(figure_modules()[kind].figure_specs(view))
    names: set[str] = set()
    for number, spec in enumerate(specs, 1):
        name = kind if number == 1 else f"{kind}-{file_name(spec.suffix or str(number))}"
        if name in names:
            name += f"-{number}"
        names.add(name)
        context = captions.figure_context(view, spec.protocols, spec.models, spec.compares_models)
        caption = f"{spec.caption} {context}".strip()
        footnote = captions.opencl_devices(view, spec.protocols)
        yield replace(spec, kind=kind, name=name, caption=caption, footnote=footnote)


class FigureFunction(Protocol):
    """The signature of ``evalkit.report.leaderboard`` and the other figures' functions."""

    def __call__(
        self,
        run: RunLike,
        protocol: str | None = None,
        *,
        number: int = 1,
        aggregate_only: bool = False,
        **options: Any,
    ) -> Figure: ...


@cache
def figure_function(kind: str) -> FigureFunction:
    """Build the public function of one kind of figure."""
    module = figure_modules()[kind]

    def function(
        run: RunLike,
        protocol: str | None = None,
        *,
        number: int = 1,
        aggregate_only: bool = False,
        **options: Any,
    ) -> Figure:
        """
        Parameters
        ----------
        run : Run or path
            A run, or its folder.
        protocol : str, optional
            The protocol to draw. By default, the first that the figure suits.
        number : int, default 1
            Which figure, where the report has several of this kind.
        aggregate_only : bool, default False
            Whether to leave out every row-level measured time.
        **options
            The keys of a spec's ``report`` section, such as ``metric``, ``models`` and ``width``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        opened = as_run(run)
        if options.get("by"):
            _check_takes_by(kind)
        if protocol:
            options["protocols"] = [protocol]
        view = RunView.open(opened, aggregate_only, **options)
        found = list(islice(figures_of_kind(view, kind), max(number, 1)))
        if not found:
            raise InputError(f"{opened.path}: {kind} cannot be drawn. It needs {module.NEEDS}.")
        if number != len(found):
            raise InputError(f"{opened.path}: {kind} has no figure number {number}.")
        return draw_figure(found[-1], view.plot_options)

    function.__name__ = function.__qualname__ = _python_name(kind)
    function.__module__ = "evalkit.report"
    function.__doc__ = f"{module.__doc__}\n\n{inspect.cleandoc(function.__doc__ or '')}"
    return function


def _python_name(kind: str) -> str:
    return kind.replace("-", "_")


def _check_takes_by(kind: str) -> None:
    splittable = [name for name, module in figure_modules().items() if hasattr(module, "TAKES_BY")]
    if kind not in splittable:
        raise InputError(
            f"{_python_name(kind)} is not split by a column. "
            f"Give `by` to {join_names(map(_python_name, splittable))}."
        )
