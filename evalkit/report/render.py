"""Draw figures and save them as files, on every core."""

import gc
import io
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FixedLocator

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.text import write_csv
from evalkit.report import theme
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences, wrap
from evalkit.report.theme import PaperFigure

_DEFAULT_FORMATS = ("pdf", "png", "svg")
_PAGE_FORMATS = ("pdf", "png")  # the page embeds these, whichever the user wants as files
# In a PDF or an SVG, the resolution applies only to parts that are embedded as images.
_DPI = {"png": 200, "pdf": 300, "svg": 300}
_SAVEFIG_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},  # without a date, the bytes are reproducible
    "svg": {"metadata": {"Date": None}},
}
_START_UP_FIGURES = 2  # a worker process takes as long to start as this many figures to draw
_LEAST_FIGURES_PER_PROCESS = 3
_TASK = "Drawing the report"
_CLIPPED = "An arrowhead marks a value beyond the axis."
_MISSING_LETTERS = (
    "the font lacks some letters of a name. Give it one of the `labels`, or set `font.family` in a "
    "`style`."
)


@dataclass(frozen=True, kw_only=True)
class FigureSpec:
    """One figure of a report: its words, its numbers, and the function that draws them.

    A figure's module fills in the attributes up to ``uses_seaborn``, and the report adds the rest.

    Attributes
    ----------
    table
        The numbers behind the figure. They are saved beside it as CSV.
    draw
        Makes the figure from the options and ``table`` alone. It may run in another process, so
        it is a module's function, or a ``partial`` of one with plain values.
    protocols, models
        What the figure shows. The caption is extended to say what those models knew.
    compares_models
        Whether the caption should name the models that are not shown.
    suffix
        Ends the file's name, for the second and later figures of one kind.
    finding
        A sentence or two to add to the report's findings.
    uses_seaborn
        Whether the figure's module imports seaborn. Worker processes are given the other figures
        first, since that import takes as long as drawing two figures.
    kind, name
        The name that ``--figure`` takes, and the stem of this figure's files.
    footnote
        Text to write under the figure itself.
    files, width_inches
        The content of each file, by format, and the figure's width, once ``save_figures`` has run.
    """

    title: str
    caption: str
    table: pd.DataFrame
    draw: Callable[[PlotOptions, pd.DataFrame], PaperFigure]
    protocols: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    compares_models: bool = False
    suffix: str = ""
    finding: str = ""
    uses_seaborn: bool = True
    kind: str = ""
    name: str = ""
    footnote: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    width_inches: float = 0.0


_Result = tuple[FigureSpec, list[str]]  # a spec with its files, and the warnings from drawing it


def file_formats(options: PlotOptions) -> list[str]:
    """Return the image formats that are written to ``figures/``."""
    return list(dict.fromkeys(options.report.formats or _DEFAULT_FORMATS))


def draw_figure(spec: FigureSpec, options: PlotOptions) -> PaperFigure:
    """Draw one figure, for a user who may edit it and save it."""
    with theme.use_style(options.report.style):
        figure = spec.draw(options, spec.table)
        figure.style = options.report.style
        _lay_out(figure, spec.footnote)
    return figure


def _lay_out(figure: PaperFigure, footnote: str) -> None:
    """Finish a figure. Its layout is computed once, and not again for each format."""
    if footnote:
        text = wrap(footnote, theme.letters_in(figure.get_figwidth() - 0.2), n_lines=4)
        text_ems = 1.25 * len(text.splitlines()) + 0.6
        figure.set_figheight(figure.get_figheight() + theme.em() * text_ems)
        figure.supxlabel(f"{figure.get_supxlabel()}\n{text}".strip())
    ConstrainedLayoutEngine(h_pad=0.04, w_pad=0.04, hspace=0.01, wspace=0.01).execute(figure)
    for step in figure.after_layout:
        step()
    if theme.is_grey_style():
        theme.make_grey(figure)


def save_figures(
    specs: list[FigureSpec], options: PlotOptions, folder: Path, jobs: int | None = None
) -> list[FigureSpec]:
    """Draw each figure, and write its images and its table to ``folder / "figures"``.

    ``jobs`` is the most processes to draw in. Return the specs with their ``files``.
    """
    if not specs:
        return []
    saved = {}
    listener().progress(_TASK, 0, len(specs))
    for spec, messages in _render_in_parallel(specs, options, jobs or joblib.cpu_count()):
        for message in messages:
            listener().say(f"{spec.name}: {message}", "warning")
        table = folder / f"figures/{spec.name}.csv"
        write_csv(spec.table, table)
        for suffix in file_formats(options):
            table.with_suffix(f".{suffix}").write_bytes(spec.files[suffix])
        saved[spec.name] = replace(spec, files=spec.files | {"csv": table.read_bytes()})
        listener().progress(_TASK, len(saved), len(specs), spec.kind)
    return [saved[spec.name] for spec in specs]


def _render_in_parallel(
    specs: list[FigureSpec], options: PlotOptions, jobs: int
) -> Iterator[_Result]:
    """Share the figures between this process and up to ``jobs - 1`` of joblib's workers."""
    font = theme.small_font_file()
    n_workers = min(jobs - 1, len(specs) // _LEAST_FIGURES_PER_PROCESS - 1)
    if n_workers < 1:
        yield from (_render(spec, options, font) for spec in specs)
        return
    # This process needs no time to start, so it keeps a larger share.
    per_worker = round((len(specs) - _START_UP_FIGURES) / (n_workers + 1))
    n_kept = len(specs) - per_worker * n_workers
    specs = sorted(specs, key=lambda spec: not spec.uses_seaborn)
    shares = [specs[n_kept + worker :: n_workers] for worker in range(n_workers)]
    # With n_jobs=1, joblib would start no process.
    parallel = joblib.Parallel(max(2, n_workers), return_as="generator", batch_size=1)
    from_workers = parallel(joblib.delayed(_render_all)(share, options, font) for share in shares)
    try:
        yield from (_render(spec, options, font) for spec in specs[:n_kept])
        yield from chain.from_iterable(from_workers)
    except BrokenExecutor:
        raise InputError(
            "a process that was drawing figures died, perhaps for lack of memory. The results are "
            "safe. Run `evalkit report` on the run folder, with `--figure` to draw fewer."
        ) from None
    finally:
        with warnings.catch_warnings(action="ignore"):  # after Ctrl-C, it warns of cancelled tasks
            from_workers.close()


def _render_all(specs: list[FigureSpec], options: PlotOptions, font: Path) -> list[_Result]:
    return [_render(spec, options, font) for spec in specs]


def _render(spec: FigureSpec, options: PlotOptions, font: Path | None) -> _Result:
    """Draw one figure and save it, in memory, in each format."""
    files = {}
    with (
        warnings.catch_warnings(record=True) as caught,
        garbage_collection_paused(),
        theme.use_style(options.report.style, font),
    ):
        warnings.filterwarnings("always", "Glyph .* missing|constrained_layout not applied")
        figure = spec.draw(options, spec.table)
        _skip_needless_measuring(figure)
        _lay_out(figure, spec.footnote)
        _fix_ticks(figure)
        for suffix in dict.fromkeys([*_PAGE_FORMATS, *file_formats(options)]):
            buffer = io.BytesIO()
            dpi = options.report.dpi or _DPI[suffix]
            Figure.savefig(figure, buffer, format=suffix, dpi=dpi, **_SAVEFIG_OPTIONS[suffix])
            files[suffix] = buffer.getvalue()
        caption = join_sentences(spec.caption, _CLIPPED if figure.is_clipped else "")
        width_inches = figure.get_figwidth()
        del figure  # so that it is collected when the pause ends
    texts = (str(warning.message) for warning in caught)
    messages = [_MISSING_LETTERS if text.startswith("Glyph") else text for text in texts]
    if font and _MISSING_LETTERS in messages:  # a name has a letter that only the whole font has
        return _render(spec, options, None)
    rendered = replace(spec, caption=caption, files=files, width_inches=width_inches)
    return rendered, list(dict.fromkeys(messages))


def _skip_needless_measuring(figure: Figure) -> None:
    """Stop matplotlib from measuring every tick label just to place empty labels and spines."""
    for ax in figure.axes:
        ax.spines[:].set_in_layout(False)
        for axis in (ax.xaxis, ax.yaxis):
            if not axis.get_label_text():
                axis.set_label_coords(0.5, 0.5)


def _fix_ticks(figure: Figure) -> None:
    """Choose the ticks once, so that matplotlib does not choose them again for each format."""
    for ax in figure.axes:
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(FixedLocator(list(axis.get_majorticklocs())))


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """Collect garbage once, after the block.

    Importing seaborn and drawing create so many objects that Python would otherwise scan the
    whole heap again and again, which takes a tenth of the time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
