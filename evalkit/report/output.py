"""Write the report of a run, a comparison or a benchmark, unless its folder is up to date.

Modules that load matplotlib are imported only once there is something to draw.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.fingerprint import digest, library_versions, package_digest
from evalkit._support.output_folder import OutputFolder
from evalkit._support.text import file_name
from evalkit.report.benchmark.view import BenchmarkView
from evalkit.report.comparison import Comparison
from evalkit.report.options import resolve_options
from evalkit.report.styles import PlotOptions, family_style
from evalkit.report.view import RunLike, RunView, as_run
from evalkit.results.folder import Run, run_folder
from evalkit.spec.schema import ReportSpec

if TYPE_CHECKING:
    from evalkit.report.page import Page
    from evalkit.report.render import FigureSpec

PAGE = "report.html"
# A new version of any of these may change a report's files, so it makes the report out of date.
_LIBRARIES = (
    "matplotlib",
    "seaborn",
    "textalloc",
    "pillow",
    "fonttools",
    "jinja2",
    "pandas",
    "numpy",
)


def write_report(
    run: RunLike,
    to: str | os.PathLike[str] | None = None,
    aggregate_only: bool = False,
    *,
    jobs: int | None = None,
    **options: Any,
) -> Path:
    """Write ``figures/``, ``tables/``, ``report.html`` and ``report.json``.

    Parameters
    ----------
    run : Run or path
        A run, or its folder.
    to : str or path, optional
        Where to write. By default, the run folder.
    aggregate_only : bool, default False
        Whether to leave out every row-level measured time.
    jobs : int, optional
        The most processes to draw in. By default, one for each core.
    **options
        The keys of a spec's ``report`` section. They override the run's own.

    Returns
    -------
    Path
        The page.

    Examples
    --------
    >>> import tempfile, pandas as pd, evalkit
    >>> frame = pd.DataFrame({"kernel": "copy", "gpu": ["T4", "L4"], "time_s": [1e-3, 2e-3]})
    >>> spec = {"data": frame, "protocols": ["leave-one-gpu-out"], "models": ["constant"]}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     run = evalkit.run(spec, out=out, report=False, tracking=False)
    ...     write_report(run, figures=["leaderboard"], width="one-column").name
    'report.html'
    """
    view = RunView.open(run, aggregate_only, **options)
    folder = view.run.path if to is None else Path(to)
    _refuse_another_run(folder, [view.run])

    def contents() -> "tuple[Page, list[FigureSpec]]":
        from evalkit.report.page import run_page
        from evalkit.report.registry import figures_of_report

        return run_page(view), figures_of_report(view)

    stamp = {"runs": [view.run.info["id"]], "aggregate_only": aggregate_only}
    if view.own_score is not None:  # its code may have changed, so always write again
        stamp["once"] = os.urandom(8).hex()
    return _write(folder, stamp, contents, view.plot_options, jobs)


def write_comparison(
    runs: Sequence[RunLike], to: str | os.PathLike[str] | None = None, **options: Any
) -> Path:
    """Write a report that sets runs side by side. It holds no row-level time.

    It warns where their data, protocols or models differ.

    Parameters
    ----------
    runs : sequence of Run or path
        From two to eight runs, or their folders.
    to : str or path, optional
        Where to write. By default, a folder beside the first run's.
    **options
        The keys of a spec's ``report`` section.

    Returns
    -------
    Path
        The page.

    Examples
    --------
    >>> import tempfile, pandas as pd, evalkit
    >>> frame = pd.DataFrame({"kernel": "copy", "gpu": ["T4", "L4"], "time_s": [1e-3, 2e-3]})
    >>> spec = {"data": frame, "protocols": ["leave-one-gpu-out"], "models": ["constant"]}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     runs = [evalkit.run(spec, out=f"{out}/{name}", report=False, tracking=False)
    ...             for name in ("before", "after")]
    ...     write_comparison(runs).parent.name
    'before-vs-after'
    """
    opened = [as_run(run) for run in runs]
    comparison = Comparison(opened, resolve_options(opened, options)[0])
    for warning in comparison.warnings:
        listener().say(warning, "warning")
    paths = [run.path.resolve() for run in opened]
    beside = paths[0].with_name(file_name("-vs-".join(path.name for path in paths)))
    folder = beside if to is None else Path(to)
    _refuse_another_run(folder, opened)

    def contents() -> "tuple[Page, list[FigureSpec]]":
        from evalkit.report.comparison_figure import figure_specs
        from evalkit.report.page import comparison_page

        return comparison_page(comparison), list(figure_specs(comparison))

    stamp = {"runs": [run.info["id"] for run in opened], "names": comparison.names}
    return _write(folder, stamp, contents, comparison.plot_options)


def write_benchmark_report(
    view: BenchmarkView, folder: Path, options: ReportSpec, jobs: int | None = None
) -> Path:
    """Write a benchmark's figures, tables, page and ``report.json``. Return the page's path."""

    def contents() -> "tuple[Page, list[FigureSpec]]":
        from evalkit.report.benchmark.page import benchmark_figures, benchmark_page

        return benchmark_page(view), benchmark_figures(view)

    parts = [getattr(view, field.name) for field in fields(view)]
    plain = [part.to_csv() if isinstance(part, pd.DataFrame) else part for part in parts]
    styles = {name: family_style(of["family"], options.colors) for name, of in view.models.items()}
    plot_options = PlotOptions(options, styles, options.labels)
    return _write(folder, {"benchmark": digest(plain)}, contents, plot_options, jobs)


def check_report_destination(folder: Path, option: str) -> None:
    """Raise ``InputError`` if a report here would overwrite an edited file or a user's own.

    ``option`` is the command-line option that the message suggests for choosing another folder.
    """
    _report_folder(folder, option).check(PAGE)


def _report_folder(path: Path, option: str) -> OutputFolder:
    return OutputFolder(path, "report.json", "report", option, keys=("stamp",), shared=True)


def _refuse_another_run(folder: Path, runs: list[Run]) -> None:
    held = run_folder(folder).manifest()
    if held is not None and [held["id"]] != [run.info["id"] for run in runs]:
        raise InputError(
            f"{folder}: holds another run, whose report this would replace. Give another to `--to`."
        )


def _write(
    path: Path,
    stamp: dict[str, Any],
    contents: Callable[[], "tuple[Page, list[FigureSpec]]"],
    options: PlotOptions,
    jobs: int | None = None,
) -> Path:
    """Write a report, unless the folder has an intact one made from the same inputs and code.

    ``stamp`` identifies the inputs, and ``contents`` computes the page and its figures.
    """
    stamp = stamp | {
        "options": options.report.model_dump(mode="json", exclude_none=True),
        "code": digest(package_digest(), library_versions(*_LIBRARIES)),
    }

    def fill(stage: Path) -> dict[str, Any]:
        from evalkit.report.page import write_page
        from evalkit.report.render import file_formats, garbage_collection_paused, save_figures

        with garbage_collection_paused():
            page, figures = contents()
        figures = save_figures(figures, options, stage, jobs)
        return write_page(page, figures, file_formats(options), stage / PAGE) | {"stamp": stamp}

    folder = _report_folder(path, "--to")
    earlier = folder.manifest()
    if earlier is None or earlier["stamp"] != stamp or not folder.is_whole(earlier):
        folder.write(fill)
    return path / PAGE
