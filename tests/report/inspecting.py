"""What a reader would object to in a finished figure, found from its geometry."""

from itertools import combinations

from matplotlib.text import Text

from evalkit.report.theme import use_style
from evalkit.report.view import RunView

AWKWARD = r"a_b & 5% $x$ \y <b>z</b>"
LONG = (
    f"void cutlass::Kernel<{'gemm::Shape<128, 128, 32>, ' * 5}TileNNN, "
    f"{'layout::RowMajor, ' * 7}half>(Params&)"
)
QUICK = {"figures": "leaderboard", "formats": "png", "dpi": 50}


def view_of(run, **options):
    return RunView.open(run, **options)


def contents(folder):
    """The bytes of every file beneath a folder."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def drawn_texts(figure):
    """Each text that is drawn, with its box in pixels."""
    found, draw = {}, Text.draw

    def note(text, renderer):
        if text.get_visible() and text.get_text().strip():
            found[id(text)] = (text, text.get_window_extent(renderer))

    Text.draw = note
    try:
        with use_style(figure.style):
            figure.draw_without_rendering()
    finally:
        Text.draw = draw
    return list(found.values())


def faults(figure):
    texts, page = drawn_texts(figure), figure.bbox.padded(0.5)
    found = [
        f"cut off: {t.get_text()!r}"
        for t, box in texts
        if not (page.contains(*box.min) and page.contains(*box.max))
    ]
    found += [f"too small: {text.get_text()!r}" for text, _ in texts if text.get_fontsize() < 6]
    boxes = [(text.get_text(), box.padded(-0.4)) for text, box in texts]
    found += [
        f"overlap: {a!r}, {b!r}"
        for (a, one), (b, two) in combinations(boxes, 2)
        if one.overlaps(two)
    ]
    for ax in figure.axes:
        found += ["empty panel"] * (not ax.has_data())
        found += [
            "legend over data"
            for legend in figure.legends
            if legend.get_window_extent().overlaps(ax.bbox)
        ]
        if ax.get_label() != "<colorbar>" and ax.bbox.width < 0.7 * figure.dpi:
            found.append("squeezed panel")
    return found
