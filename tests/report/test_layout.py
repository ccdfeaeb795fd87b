"""Figures stay readable with many models, many kernels and long names, and have whole captions."""

import re

import matplotlib as mpl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.inspecting import AWKWARD, LONG, drawn_texts, faults, view_of

import evalkit
from evalkit import report
from evalkit.report.plotting.axes import round_ticks
from evalkit.report.registry import figure_modules, figures_of_kind
from evalkit.report.styles import model_styles
from evalkit.report.text import shorten_uniquely

WIDE = ["model_fold", "predicted_measured", "cost", "embeddings", "accuracy_boxes"]
NARROW = [
    "protocols",
    "families",
    "error_distribution",
    "kernel_gpu",
    "sweep",
    "causes",
    "coverage",
]


@pytest.mark.parametrize(
    ("name", "width"), [*((name, None) for name in WIDE), *((name, 3.4) for name in NARROW)]
)
def test_25_models_and_200_kernels_with_long_names(awkward, name, width):
    figure = getattr(report, name)(awkward, width=width)
    assert len(LONG) >= 300
    assert faults(figure) == []
    assert figure.get_figwidth() in ([width] if width else [3.4, 7]) and figure.get_figheight() < 9


def test_the_inspection_notices_faults(small):
    figure = report.leaderboard(small, "leave-one-gpu-out")
    figure.text(0.98, 0.5, "over the edge")
    figure.text(0.5, 0.02, "over the label of the axis")
    figure.add_axes((0.3, 0.8, 0.4, 0.2)).set(xticks=[], yticks=[])
    assert {"cut off", "overlap", "empty panel", "legend over data"} <= {
        f.partition(":")[0] for f in faults(figure)
    }


def test_names_stay_text_whatever_matplotlibs_settings(awkward):
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        figure = report.error_size(awkward, models=[AWKWARD, "_" + LONG], style="ggplot")
    texts = {text.get_text(): text for text, _ in drawn_texts(figure)}
    assert not texts[AWKWARD].get_parse_math() and not texts[AWKWARD].get_usetex()
    assert any(text.startswith("_void cutlass") for text in texts)
    assert faults(figure) == []


def test_every_figure_has_a_caption_for_a_paper(small, rich, learning, stepped, planted):
    waiting = list(figure_modules())
    for run in (small, learning, stepped, rich, planted):
        view = view_of(run, by="kernel")
        firsts = [next(figures_of_kind(view, kind), None) for kind in waiting]
        for spec in filter(None, firsts):
            waiting.remove(spec.kind)
            caption = spec.caption
            assert not re.search(r"--\w|`|\w_\w", caption), caption  # no flag or column's name
            for protocol in spec.protocols if spec.models else []:
                unseen, _, known = view.protocols[protocol]["knew"].partition(", knowing ")
                clauses = [unseen.removeprefix("Each model predicted "), *known[:-1].split(", ")]
                assert all(clause.removeprefix("and ") in caption for clause in clauses), caption
    assert waiting == []


def test_a_figure_that_leaves_a_model_out_says_so(small):
    (some,) = figures_of_kind(view_of(small, models=["linear", "roofline"]), "leaderboard")
    (every,) = figures_of_kind(view_of(small), "leaderboard")
    assert "Not shown: constant." in some.caption
    assert "Not shown" not in every.caption


def test_a_sweep_over_two_parameters_and_an_opencl_device_are_named(opencl):
    options = {"models": "random-forest", "labels": {"random-forest": "Forest"}}
    figure = report.leaderboard(opencl, **options)
    assert {"Forest (2, 1)", "Forest (3, 1)", "Measured with OpenCL on T4."} <= {
        t.get_text() for t, _ in drawn_texts(figure)
    }
    assert faults(figure) == []
    run = evalkit.load_run(opencl.path)
    del run.info["data"][0]["roles"]["tool"]  # counts from OpenCL source also tell
    (spec,) = figures_of_kind(view_of(run, **options), "leaderboard")
    assert "are of n estimators and max depth." in spec.caption
    assert spec.footnote == "Measured with OpenCL on T4."


def test_25_models_of_one_family_look_different_whatever_their_order():
    models = [{"model": f"m{at}", "kind": "linear", "family": "learned"} for at in range(25)]
    styles = model_styles(models, {})
    assert len({(style.marker, style.fill) for style in styles.values()}) == 25  # so in grey too
    assert styles == model_styles(models[::-1], {})


def test_long_names_show_where_they_differ():
    first, second = shorten_uniquely([LONG.replace("NNN", "128"), LONG.replace("NNN", "256")], 30)
    assert "Tile128" in first and "Tile256" in second


@given(st.lists(st.text("ab ", min_size=1, max_size=60), unique=True), st.integers(8, 40))
def test_short_names_fit_and_stay_different(names, most):
    short = shorten_uniquely(names, most)
    assert len(set(short)) == len(names) and all(len(name) <= most for name in short)


@given(st.floats(-12, 12), st.floats(0.09, 30), st.integers(2, 9))
def test_a_log_axis_has_at_least_two_ticks(start, decades, room):
    ticks = round_ticks(10**start, 10 ** (start + decades), room)
    assert 2 <= len(ticks) <= max(room + 2, 7)


def test_a_long_title_clears_the_headings_in_one_column(small):
    labels = {"leave-one-gpu-out": "leave-one-architecture-out", "linear": "calibrated-roofline"}
    assert faults(report.leaderboard(small, width="one-column", labels=labels)) == []
