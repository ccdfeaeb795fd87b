"""The matplotlib settings of every figure: text sizes, the font, a user's style, and grey."""

import atexit
import io
import logging
import shutil
import string
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from fontTools import subset
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import Collection
from matplotlib.colors import is_color_like, to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, FontProperties, findfont, fontManager
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path

from evalkit._support.errors import InputError, unknown
from evalkit._support.events import listener

Style = str | dict[str, Any] | None  # the name of a matplotlib style, or its settings

GREY = "#666666"
POINTS_PER_INCH = 72
LETTER_EMS = 0.6  # the width of an average letter, as a multiple of the text size

_FONT = "DejaVu Sans"  # it comes with matplotlib, so every machine draws the same
_SMALL_FONT = "DejaVuSansLatin"
_SMALL_FONT_LETTERS = string.printable + "µ×†…–−→⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
_STYLE_KEY = ("report", "style")
_LUMA = (0.299, 0.587, 0.114)  # the weights of red, green and blue in ITU-R BT.601
_COLOURED_PARTS = {
    Line2D: ("color", "markerfacecolor", "markeredgecolor"),
    Patch: ("facecolor", "edgecolor"),
    Collection: ("facecolor", "edgecolor"),
}
_SIZES = {
    "font.size": 7,
    "axes.titlesize": "medium",
    "axes.labelsize": "medium",
    "figure.titlesize": "medium",
    "figure.labelsize": "medium",
    "xtick.labelsize": "medium",
    "ytick.labelsize": "medium",
    "legend.fontsize": "medium",
    "legend.title_fontsize": "medium",
    "lines.linewidth": 1.1,
    "lines.markersize": 4.5,
}
_APPEARANCE = {
    "font.family": _FONT,
    "axes.linewidth": 0.5,
    "axes.edgecolor": "#444444",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.titley": 1.0,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.5,
    "ytick.major.width": 0.5,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "lines.markeredgewidth": 0.6,
    "hatch.linewidth": 0.4,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "savefig.dpi": 300,
}
# matplotlib's grayscale style has a black grid on a grey page, which would hide the data.
_GRAYSCALE = {"grid.color": _APPEARANCE["grid.color"], "figure.facecolor": "white"}
# No style may change these: fonts stay TrueType, names stay text, and files are reproducible.
_FIXED = {
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.hashsalt": "evalkit",
    "text.hinting": "no_hinting",  # hinted text can be wider than the layout allowed for
    "text.usetex": False,
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


class PaperFigure(Figure):
    """A figure that is saved in the style it was drawn in, and shows in a notebook without pyplot.

    Attributes
    ----------
    is_clipped
        Whether a value lies beyond an axis. The caption then explains the arrowheads.
    after_layout
        Functions to call once the panels have their final size, such as to place labels.
    """

    style: Style = None
    is_clipped = False
    after_layout: tuple[Callable[[], None], ...] = ()

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with use_style(self.style):
            super().savefig(*arguments, **keywords)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=130)
        return buffer.getvalue()


def new_figure(width: float, height: float) -> PaperFigure:
    """Create an empty figure of this size in inches. ``render.draw_figure`` lays it out later."""
    figure = PaperFigure(figsize=(width, height))
    FigureCanvasAgg(figure)
    return figure


def figure_of(ax: Any) -> PaperFigure:
    """Return the figure that a panel belongs to, typed as a ``PaperFigure``."""
    figure = ax.get_figure()
    assert isinstance(figure, PaperFigure)
    return figure


@contextmanager
def use_style(style: Style, small_font: Path | None = None) -> Iterator[None]:
    """Apply evalkit's settings, and the user's ``style`` over them, within the block.

    A named style changes the appearance, but not the sizes chosen for print. ``small_font`` is the
    file from ``small_font_file``, to use in place of the whole font.
    """
    layers: list[Any]
    if style == "grayscale":
        layers = [style, _GRAYSCALE, _SIZES]
    elif isinstance(style, str):
        layers = [style, _SIZES]
    else:
        layers = [_SIZES, style or {}]
    usual = _register_font(small_font) if small_font else _FONT
    subsetter = logging.getLogger("fontTools")  # it logs every table of a font that it drops
    level = subsetter.level
    subsetter.setLevel(logging.ERROR)
    try:
        with mpl.style.context(["default", _APPEARANCE, *layers, _FIXED]):
            wanted = [name for name in mpl.rcParams["font.family"] if name != _FONT]
            mpl.rcParams["font.family"] = [*filter(_is_installed, wanted), usual]
            yield
    finally:
        subsetter.setLevel(level)


def text_colour() -> str:
    """Return the colour of text in the current style, for lines that belong to no model."""
    return str(to_hex(mpl.rcParams["text.color"]))


def em() -> float:
    """Return the text size in inches. Layouts are measured in multiples of it, called ems."""
    return float(mpl.rcParams["font.size"]) / POINTS_PER_INCH


def small_text_size() -> float:
    """Return the size in points of text inside a panel: 6 where other text is 7."""
    return 0.86 * float(mpl.rcParams["font.size"])


def letters_in(inches: float) -> int:
    """Estimate how many letters fit in a width."""
    return max(8, int(inches / (LETTER_EMS * em())))


def text_inches(text: str) -> float:
    """Measure the width of one line of text."""
    with warnings.catch_warnings(action="ignore"):  # a missing letter is reported when it is drawn
        width, _, _ = text_to_path.get_text_width_height_descent(text, FontProperties(), False)
    return float(width) / POINTS_PER_INCH


def _is_installed(family: str) -> bool:
    try:
        return bool(findfont(FontProperties(family=[family]), fallback_to_default=False))
    except ValueError:
        return False


@cache
def small_font_file() -> Path:
    """Write a copy of the font that has only common letters, to a temporary file.

    matplotlib subsets a font for every PDF. Doing that to all 6,000 glyphs of DejaVu Sans would
    take a third of a report's time.
    """
    options = subset.Options(hinting=False, layout_features=[], legacy_kern=True, glyph_names=True)
    options.drop_tables += ["FFTM", "MATH", "GSUB", "GPOS", "GDEF"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=_SMALL_FONT_LETTERS)
    folder = tempfile.mkdtemp(prefix="evalkit-font-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, f"{_SMALL_FONT}.ttf")
    whole = findfont(FontProperties(family=[_FONT], style="normal", weight="normal"))
    with subset.load_font(whole, options, dontLoadGlyphNames=False) as font:
        subsetter.subset(font)
        font.save(path)
    return path


@cache
def _register_font(path: Path) -> str:
    """Add the small font to matplotlib and return its family. Bold and italic use the whole one."""
    upright = FontEntry(fname=str(path), name=_SMALL_FONT, weight=400, size="scalable")
    others = [
        replace(face, name=_SMALL_FONT)
        for face in fontManager.ttflist
        if face.name == _FONT and (face.weight, face.style) != (upright.weight, upright.style)
    ]
    fontManager.ttflist += [upright, *others]
    return _SMALL_FONT


def is_grey_style() -> bool:
    """Whether the current style cycles through greys only, as ``grayscale`` does."""
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", ["black"])
    return bool((np.ptp(to_rgba_array(cycle)[:, :3], axis=1) == 0).all())


def to_grey(colours: Any) -> np.ndarray:
    """Convert colours to greys of the same lightness, as rows of red, green, blue and alpha."""
    greys = to_rgba_array(colours).copy()
    greys[:, :3] = np.clip(greys[:, :3] @ _LUMA, 0, 1)[:, None]
    return greys


def make_grey(figure: Figure) -> None:
    """Turn every line and area grey, except heat maps, which choose a grey scale themselves."""
    for kind, parts in _COLOURED_PARTS.items():
        for artist in figure.findobj(kind):
            if isinstance(artist, Collection) and artist.get_array() is not None:
                continue
            for part in parts:
                greys = to_grey(getattr(artist, f"get_{part}")())
                if len(greys):
                    artist.set(**{part: greys if kind is Collection else tuple(greys[0])})


def checked_style(style: str | dict[str, Any], folder: Path) -> str | dict[str, Any]:
    """Validate a user's style. Return a built-in style's name, or settings that JSON can hold."""
    if isinstance(style, str) and style in mpl.style.available:
        return style
    settings = _read_style(style, folder) if isinstance(style, str) else style
    for name, value in settings.items():
        if name not in mpl.rcParams:
            message = unknown("matplotlib setting", name, mpl.rcParams, "Correct the style.")
            raise InputError(message, _STYLE_KEY)
        try:
            mpl.RcParams({name: value})
        except (ValueError, TypeError) as error:
            raise InputError(f"the style has a bad value. {error}", _STYLE_KEY) from None
    for family in mpl.RcParams(settings).get("font.family", ()):
        if not _is_installed(family):
            message = f'The font "{family}" is not installed, so the figures use {_FONT}.'
            listener().say(message, "warning")
    return settings


def _read_style(name: str, folder: Path) -> dict[str, Any]:
    path = folder / name
    if not path.is_file():
        names = [known for known in mpl.style.available if not known.startswith("_")]
        hint = "Give a .mplstyle file, or a name from `matplotlib.style.available`, such as ggplot."
        raise InputError(unknown("style", name, names, hint), _STYLE_KEY)
    try:
        read = mpl.rc_params_from_file(path, fail_on_error=True, use_default_template=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a style: {error}", _STYLE_KEY) from None
    return {setting: _json_value(value) for setting, value in read.items()}


def _json_value(value: Any) -> Any:
    """Convert a setting for ``run.json``. A cycler becomes text, which matplotlib parses back."""
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return repr(value)


def checked_colours(colours: dict[str, str]) -> dict[str, str]:
    """Validate a user's colours, and convert each to ``#rrggbb``."""
    for name, colour in colours.items():
        if not is_color_like(colour):
            raise InputError(
                f'"{colour}", given for {name}, is not a colour. Give a name such as navy, or '
                '"#1b9e77" in quotes.',
                ("report", "colors"),
            )
    return {name: to_hex(colour) for name, colour in colours.items()}
