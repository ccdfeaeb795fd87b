"""Each model's colour, marker and dashes, and the other options that a figure is drawn with.

A model's family sets its hue and its kind of marker, so families stay distinct in grey and for
colour-blind readers. The model's name picks its shade, so that it does not change with its rank.
"""

import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from evalkit.data.columns import TARGET, Target
from evalkit.report.text import column_label, shorten
from evalkit.spec.schema import COLUMN_INCHES, ReportSpec

PARTIAL = "†"  # marks the score of a model that predicted only some of the rows
_WIDEST_FOR_ONE_COLUMN = 4.3  # inches. A figure that needs no more is squeezed into one column

# Each family's two markers and six shades. The first of each represents the whole family.
# Orange against blue stays distinct under every common kind of colour blindness. The first shades
# are from Okabe and Ito's palette, and a family's other shades differ from them in lightness.
_PALETTES = {
    "analytical": (("s", "v"), ("#d55e00", "#7f2704", "#e69f00", "#b2182b", "#f4946c", "#a6761d")),
    "learned": (("o", "^"), ("#0072b2", "#56b4e9", "#08306b", "#7b7fd4", "#2aa1b3", "#4b3f9e")),
    "collaborative": (
        ("D", "<"),
        ("#009e73", "#00502f", "#7cc47f", "#6b8e23", "#2e7d5b", "#9bbf30"),
    ),
    "hybrid": (("P", "*"), ("#aa3377", "#dd8cc0", "#5c1149", "#8a4fb0", "#e7298a", "#b9a0d9")),
    "baseline": (("X", ">"), ("#777777", "#333333", "#aaaaaa", "#555555", "#111111", "#909090")),
    "external": (("p", "d"), ("#5d4037", "#a1887f", "#8c8c3c", "#3e2723", "#bfa76f", "#6d6d2a")),
}
FAMILIES = tuple(_PALETTES)
_N_SHADES = 6
_FILLS = ("full", "none", "left")
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (2.2, 2.2), (7, 1.2, 1, 1.2, 1, 1.2))
_MARKER_SCALES = {"P": 1.35, "X": 1.3, "*": 1.5, "D": 0.9}  # so that all look about as large

# The models that are compared most often get the shades that lie furthest apart.
_USUAL_SHADES = {
    "roofline": 0,
    "calibrated-roofline": 1,
    "tile-wave": 2,
    "bsp": 3,
    "cache-aware": 3,
    "cache-unaware": 2,
    "xgboost": 0,
    "linear": 1,
    "random-forest": 2,
    "svr": 3,
    "neural-cf": 0,
    "matrix-factorization": 1,
    "neighbours": 2,
    "hybrid": 0,
    "xgboost-residual": 1,
    "mlp": 2,
}


@dataclass(frozen=True)
class ModelStyle:
    """How one model is drawn. Each method returns keyword arguments for ``Axes.plot``."""

    family: str
    colour: str
    marker: str
    dashes: tuple[float, ...] = ()
    fill: str = "full"

    def point(self) -> dict[str, Any]:
        """Draw the family's marker in the model's colour. Use it where the row names the model."""
        markers, _ = _palette(self.family)
        return {"color": self.colour, "marker": markers[0], "linestyle": "none"}

    def outlined(self, size: float = 5.5) -> dict[str, Any]:
        """Draw that marker ``size`` points wide, with a white edge to set it off from a line."""
        point = self.point()
        size *= _MARKER_SCALES.get(point["marker"], 1)
        return point | {"markersize": size, "markeredgecolor": "white", "markeredgewidth": 0.5}

    def line(self, size: float = 4.5) -> dict[str, Any]:
        """Draw the model's own marker and dashes. Use it where only a legend names the model."""
        arguments = {
            "color": self.colour,
            "marker": self.marker,
            "markersize": size * _MARKER_SCALES.get(self.marker, 1),
            "markeredgecolor": self.colour,
            "markeredgewidth": 0.7,
            "linestyle": (0, self.dashes) if self.dashes else "-",
        }
        if self.fill == "none":  # white, so that the line does not show through
            return arguments | {"markerfacecolor": "white"}
        return arguments | {"fillstyle": self.fill, "markerfacecoloralt": "white"}


@dataclass(frozen=True)
class PlotOptions:
    """Everything that drawing needs besides a figure's table. It is small enough to pickle.

    Attributes
    ----------
    report
        The user's choices, such as ``width``, ``style`` and ``formats``.
    styles
        Each model's style.
    labels
        The text to show for a model, protocol, kernel, GPU or column, by its name.
    short_labels
        Shorter labels for the models of a sweep over several parameters.
    partial
        The (protocol, model) pairs in which the model predicted only some of the rows.
    target
        What the models predicted.
    """

    report: ReportSpec
    styles: dict[str, ModelStyle]
    labels: dict[str, str]
    short_labels: dict[str, str] = field(default_factory=dict)
    partial: tuple[tuple[str, str], ...] = ()
    target: Target = TARGET

    @property
    def width(self) -> float:
        """The width in inches of a full-width figure: the user's choice, or two columns."""
        return self.report.width or COLUMN_INCHES["two-column"]

    def width_for(self, inches: float = 0) -> float:
        """Return the width of a figure whose content needs ``inches``: one column if it fits."""
        if self.report.width is None and inches <= _WIDEST_FOR_ONE_COLUMN:
            return COLUMN_INCHES["one-column"]
        return self.width

    def label(self, name: str) -> str:
        """Return the user's label for a model, protocol, kernel or GPU, or else its name."""
        return self.labels.get(name, name)

    def column_label(self, column: str) -> str:
        """Return the user's label for a column, or else its name in words."""
        return self.labels.get(column, column_label(column))

    def is_partial(self, models: Collection[str], protocols: Collection[str]) -> bool:
        """Whether any of these models predicted only some rows under any of these protocols."""
        return any(protocol in protocols and model in models for protocol, model in self.partial)

    def model_label(self, model: str, *protocols: str, short: bool = True) -> str:
        """Return a model's label, with a dagger if its score under these protocols is partial."""
        label = self.short_labels.get(model) if short else None
        mark = PARTIAL if self.is_partial([model], protocols) else ""
        return (label or self.label(model)) + mark

    def panel_title(self, model: str, protocol: str) -> str:
        """Return the title of a panel that shows one model under one protocol."""
        return f"{shorten(self.model_label(model, protocol), 40)}, {self.label(protocol)}"

    def family_style(self, family: str) -> ModelStyle:
        return family_style(family, self.report.colors)


def _palette(family: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return _PALETTES.get(family, _PALETTES["external"])


def in_family_order(families: Iterable[str]) -> list[str]:
    """List each of these families once, in the order of ``FAMILIES`` and then alphabetically."""
    present = set(families)
    return [name for name in FAMILIES if name in present] + sorted(present.difference(FAMILIES))


def family_style(family: str, colours: Mapping[str, str]) -> ModelStyle:
    """Return the style of a whole family. ``colours`` are the user's, by family or model."""
    markers, shades = _palette(family)
    return ModelStyle(family, colours.get(family, shades[0]), markers[0])


def model_styles(models: list[dict[str, Any]], colours: Mapping[str, str]) -> dict[str, ModelStyle]:
    """Give each entry of ``run.info["models"]`` a style. Up to 36 get distinct markers.

    If two names pick the same style, a built-in model under its own name keeps it.
    """

    def precedence(model: dict[str, Any]) -> tuple[bool, bool, str]:
        name = model["model"]
        return name not in _USUAL_SHADES, name != model["kind"], name

    families = {model["model"]: model["family"] for model in sorted(models, key=precedence)}
    styles: dict[str, ModelStyle] = {}
    for name, family in families.items():
        taken = list(styles.values())
        style = _free_style(name, family, taken)
        styles[name] = style or _borrowed_style(family, taken, set(families.values()))
    return {
        name: replace(style, colour=colours.get(name, colours.get(style.family, style.colour)))
        for name, style in styles.items()
    }


def _free_style(name: str, family: str, taken: list[ModelStyle]) -> ModelStyle | None:
    """Find a free one of the family's six styles, starting from the one that the name picks."""
    markers, shades = _palette(family)
    used = {(style.marker, style.fill) for style in taken}
    wanted = _USUAL_SHADES.get(name, zlib.crc32(name.encode()))
    for step in range(_N_SHADES):
        shade = (wanted + step) % _N_SHADES
        marker = markers[shade % 2]
        fill = _FILLS[shade // 2]
        if (marker, fill) not in used:
            return ModelStyle(family, shades[shade], marker, _DASHES[shade], fill)
    return None


def _borrowed_style(family: str, taken: list[ModelStyle], present: set[str]) -> ModelStyle:
    """Style a family's seventh or later model, using a marker that another family leaves unused."""
    own_markers, shades = _palette(family)
    turn, shade = divmod(sum(style.family == family for style in taken), _N_SHADES)
    used = {(style.marker, style.fill) for style in taken}
    absent_first = sorted(_PALETTES, key=lambda other: other in present)
    markers = [marker for other in absent_first for marker in _PALETTES[other][0]]
    unused = (pair for pair in product(markers, _FILLS) if pair not in used)
    marker, fill = next(unused, (own_markers[0], _FILLS[turn % len(_FILLS)]))
    return ModelStyle(family, shades[shade], marker, _DASHES[(shade + turn) % len(_DASHES)], fill)
