"""What is drawn, read back from the figure, against the run folder."""

import numpy as np
import pandas as pd
import pytest
from report.inspecting import drawn_texts, faults, view_of
from report.invented import worst_error

from evalkit import report
from evalkit.report.tables.run import tables_of
from evalkit.report.text import column_label


def markers(ax, marker):
    """The points of every line with this marker."""
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == marker])


def strips(ax):
    """The points of every strip."""
    return np.vstack([points.get_offsets() for points in ax.collections])


def names(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def cells(figure):
    """A heat map's values, after checking that each cell's number is written in it."""
    ax = figure.axes[0]
    grid = pd.DataFrame(
        ax.collections[0].get_array().filled(np.nan), names(ax.yaxis), names(ax.xaxis)
    )
    assert len(ax.texts) == grid.count().sum()
    for text in ax.texts:
        value = grid.iloc[tuple(int(at) for at in text.get_position()[::-1])]
        assert float(text.get_text().replace("−", "-").replace(",", "")) == pytest.approx(
            value, rel=0.051, abs=0.051
        )
    return grid


def rows_of(run, protocol, model):
    rows = run.predictions.query("protocol == @protocol and model == @model")
    return rows.assign(
        error=100 * abs(rows["predicted_s"] - rows["measured_s"]) / rows["measured_s"]
    )


def scores(run, protocol):
    return run.summary[run.summary["protocol"] == protocol].set_index("model")


@pytest.fixture
def draw():
    """Every figure of these tests must also be laid out well, even in one column."""

    def drawn(name, *arguments, **options):
        figure = getattr(report, name)(*arguments, **{"width": "one-column"} | options)
        assert faults(figure) == []
        return figure

    return drawn


def test_leaderboard_has_each_mean_interval_fold_and_verdict(small, draw):
    ax = draw("leaderboard", small, "leave-one-kernel-out", width=7).axes[0]
    lines = scores(small, "leave-one-kernel-out")
    assert names(ax.yaxis) == ["linear", "roofline", "constant", "bsp"]
    for row, (model, marker) in enumerate((("linear", "o"), ("roofline", "s"), ("constant", "X"))):
        folds = rows_of(small, "leave-one-kernel-out", model).groupby("fold")["error"].mean()
        assert markers(ax, marker)[0] == pytest.approx([folds.mean(), row])
        assert sorted(x for x, y in strips(ax) if y == row) == pytest.approx(sorted(folds))
        assert (
            markers(ax, "None")[2 * row : 2 * row + 2, 0].tolist()
            == lines.loc[model, ["mape_low", "mape_high"]].tolist()
        )
    beside = [[text.get_text() for text in ax.texts if text.xy[1] == row] for row in range(4)]
    assert [texts[0] for texts in beside] == ["45.3%", "52.9%", "217%", "not applicable"]
    assert [texts[-1] for texts in beside[:3]] == ["best", "too close to call", "clearly worse"]
    rows = rows_of(small, "leave-one-kernel-out", "roofline")
    logs = np.log(rows["predicted_s"] / rows["measured_s"]).groupby(rows["fold"]).mean()
    assert float(beside[1][1]) == pytest.approx(np.exp(logs.mean()), abs=0.005)


@pytest.mark.parametrize("name", ["protocols", "families"])
def test_a_model_has_its_score_and_its_colour_under_each_protocol(small, draw, name):
    colour = view_of(small).plot_options.styles["linear"].colour
    every = (line for ax in draw(name, small).axes for line in ax.lines)
    lines = [line for line in every if line.get_color() == colour and line.get_marker() in "o^"]
    assert [line.get_xdata()[0] for line in lines] == small.summary.query("model == 'linear'")[
        "mape"
    ].tolist()


def test_predicted_against_measured_has_every_row_as_a_point_or_in_its_cell(small, draw):
    rows = rows_of(small, "leave-one-gpu-out", "roofline")[["measured_s", "predicted_s"]].to_numpy()
    ax = draw("predicted_measured", small, models="roofline").axes[0]
    below, drawn = rows[:, 1] < ax.get_ylim()[0], markers(ax, "s")
    assert below.sum() == 3 and markers(ax, "v")[:, 0].tolist() == rows[below, 0].tolist()
    rows = rows[~below]
    assert drawn.tolist() == rows.tolist()
    ax = draw("predicted_measured", small, models="roofline", aggregate_only=True).axes[0]
    boxes = [path.get_extents() for path in ax.collections[0].get_paths()]
    inside = np.array(
        [[box.padded(0).expanded(1.05, 1.05).contains(*row) for row in rows] for box in boxes]
    )
    assert inside.any(axis=0).all() and inside.any(axis=1).all()
    assert not np.isin(
        np.concatenate([line.get_xdata() for line in ax.lines]), small.measurements["time_s"]
    ).any()


def test_distribution_of_errors(small, draw):
    errors = rows_of(small, "leave-one-gpu-out", "roofline")["error"]
    x, y = markers(draw("error_distribution", small, "leave-one-gpu-out").axes[0], "s").T
    assert y == pytest.approx([100 * (errors <= threshold).mean() for threshold in x])


def test_error_against_size(small, draw):
    rows = rows_of(small, "leave-one-gpu-out", "roofline").merge(small.measurements)
    medians = rows.groupby("problem_size")["error"].median()
    x, y = markers(draw("error_size", small, "leave-one-gpu-out").axes[0], "s").T
    assert y == pytest.approx(medians.to_numpy())
    assert x == pytest.approx(medians.index.to_numpy())


def test_heat_maps(small, rich, draw):
    expected = small.metrics.query("protocol == 'leave-one-gpu-out'").pivot(
        index="fold", columns="model", values="mape"
    )
    grid = cells(draw("model_fold", small, width="two-column"))
    assert grid.to_numpy() == pytest.approx(
        expected.loc[grid.index, ["roofline", "constant", "linear"]].to_numpy()
    )
    rows = rows_of(small, "leave-one-gpu-out", "roofline")
    assert cells(draw("kernel_gpu", small)).to_numpy() == pytest.approx(
        rows.pivot_table("error", "kernel", "gpu").to_numpy()
    )


def test_source_gpus_are_rows_and_targets_columns(rich, draw):
    grid = cells(draw("source_target", rich, width=7))
    for fold, rows in rows_of(rich, "from-one-gpu", "roofline").groupby("fold"):
        assert grid.loc[*fold.split(" -> ")] == pytest.approx(rows["error"].mean())
    assert np.isnan(np.diag(grid)).all()


@pytest.mark.parametrize(
    ("name", "model", "marker", "settings"),
    [
        ("calibration", "roofline", "s", {"0": "new-gpu", "1": "calibrated"}),
        ("known_share", "matrix-factorization", "<", {"60%": "some", "80%": "most"}),
    ],
)
def test_curves_over_protocols(rich, draw, name, model, marker, settings):
    ax = draw(name, rich, models=model).axes[0]
    assert names(ax.xaxis) == list(settings)
    expected = [[x, scores(rich, p)["mape"][model]] for x, p in enumerate(settings.values())]
    assert markers(ax, marker) == pytest.approx(np.array(expected))


def test_error_against_budget(learning, draw):
    ax = draw("budget", learning).axes[0]
    assert names(ax.xaxis) == ["0", "2"]
    expected = [scores(learning, name)["mape"]["scaled"] for name in ("no-runs", "two-runs")]
    assert markers(ax, "s")[:, 1] == pytest.approx(expected)


def test_sweep_keeps_the_order_of_the_values(rich, draw):
    ax = draw("sweep", rich).axes[0]
    assert names(ax.xaxis) == ["0.5", "1", "2"]
    assert ax.lines[-1].get_ydata() == pytest.approx(
        [scores(rich, "new-gpu")["mape"][f"scaled (factor={f})"] for f in (0.5, 1, 2)]
    )


def test_cost(small, draw):
    line = scores(small, "leave-one-gpu-out").loc["roofline"]
    assert markers(draw("cost", small).axes[0], "s")[0] == pytest.approx(
        [line["fit_s"] + line["predict_s"], line["mape"]]
    )


def test_causes_are_the_models_own_terms(rich, draw):
    figure = draw("causes", rich, models="scaled (factor=2)")
    rows = rows_of(rich, "new-gpu", "roofline").merge(rich.measurements)
    terms = pd.DataFrame(
        {"compute": rows["flops"] / 4e12, "dram": rows["bytes"] / 2e11, "launch": 4e-6}
    )
    shares = (100 * terms.div(terms.sum(axis=1), axis=0)).groupby(rows["kernel"]).mean()
    for label, bars in zip(figure.legends[0].get_texts(), figure.axes[0].containers, strict=True):
        expected = shares.loc[names(figure.axes[0].yaxis), label.get_text().lower()]
        assert [bar.get_width() for bar in bars] == pytest.approx(expected.tolist())


def test_roofline_chart(small, draw):
    ax, rows = draw("roofline", small).axes[-1], small.measurements.query("gpu == 'T4'")
    assert ax.get_title("left") == "T4"
    expected = np.column_stack([rows["flops"] / rows["bytes"], rows["flops"] / rows["time_s"]])
    assert markers(ax, "o") == pytest.approx(expected)
    peak, bandwidth = rows.iloc[0][["peak_flops", "bandwidth_bytes_s"]]
    assert markers(ax, "")[1] == pytest.approx([peak / bandwidth, peak])


def test_coverage_of_intervals(rich, draw):
    ax = draw("coverage", rich, models="scaled (factor=2)").axes[0]
    rows = rows_of(rich, "new-gpu", "scaled (factor=2)")
    inside = (
        rows["measured_s"]
        .between(rows["predicted_s"] / 2, rows["predicted_s"] * 2)
        .groupby(rows["fold"])
        .mean()
    )
    assert markers(ax, "s")[0, 0] == pytest.approx(100 * inside.mean())
    assert "4.0×" in [text.get_text() for text in ax.texts]


def test_boxes_span_the_quartiles_of_predicted_over_measured(small, draw):
    ax = draw("accuracy_boxes", small, models="roofline").axes[-1]
    rows = rows_of(small, "leave-one-gpu-out", "roofline").query("kernel == 'poly'")
    ratios = (rows["predicted_s"] / rows["measured_s"]).groupby(rows["gpu"])
    assert ax.get_title("left") == "poly"
    boxes = ax.containers[-1]
    for at, gpu in enumerate(names(ax.xaxis)):
        (p25, p05), (p75, p95) = (line.get_ydata() for line in boxes[at].whiskers)
        assert boxes[at].box.get_path().get_extents().intervaly == pytest.approx([p25, p75])
        drawn = [p05, p95, p25, p75, boxes[at].median.get_ydata()[0]]
        assert drawn == pytest.approx(np.percentile(ratios.get_group(gpu), [5, 95, 25, 75, 50]))


def test_embeddings_keep_the_distances_between_three_gpus(rich, draw):
    table = rich.model_tables("most", "matrix-factorization")["embeddings"]
    vectors = (
        table[(table["fold"] == table["fold"][0]) & (table["kind"] == "gpu")]
        .set_index("name")
        .filter(like="dim_")
    )
    ax = draw("embeddings", rich).axes[1]
    leaders = [line for line in ax.lines if line.get_marker() == "None"]  # from name to point
    pairs = zip(ax.texts, leaders, strict=True)
    drawn = {text.get_text(): line.get_xydata()[1] for text, line in pairs}
    for one, other in (("T4", "GTX 980"), ("T4", "Tesla K20"), ("GTX 980", "Tesla K20")):
        distance = np.linalg.norm(vectors.loc[one] - vectors.loc[other])
        assert np.linalg.norm(drawn[one] - drawn[other]) == pytest.approx(distance)


def test_karamis_tables(rich, draw):
    tables = rich.model_tables("new-gpu", "karami")
    scree, loadings = (tables[name].query("fold == 'GTX 980'") for name in ("scree", "loadings"))
    bars = draw("scree", rich).axes[0].containers[0]
    assert [bar.get_height() for bar in bars] == pytest.approx(
        100 * scree["variance_share"].to_numpy()
    )
    grid = cells(draw("loadings", rich, width=7))
    assert grid.to_numpy() == pytest.approx(
        loadings.pivot_table("loading", "counter", "component")
        .rename(index=column_label)
        .loc[grid.index]
        .to_numpy()
    )
    means = tables["bottlenecks"].pivot_table("contribution", "kernel", "group")
    assert cells(draw("bottlenecks", rich, width=7)).to_numpy() == pytest.approx(means.to_numpy())
    ax = draw("coefficients", rich, width=7).axes[0]
    for counter, points in zip(names(ax.yaxis), ax.collections, strict=True):
        kept = tables["coefficients"].loc[
            tables["coefficients"]["counter"].map(column_label) == counter, "coefficient"
        ]
        assert points.get_offsets()[:, 0].tolist() == pytest.approx(kept.tolist())


def test_with_and_without_caches(rich, draw):
    ax = draw("caches", rich).axes[0]
    for line, model in zip(ax.lines[-2:], ("cache-unaware", "cache-aware"), strict=True):
        errors = rows_of(rich, "new-gpu", model).groupby("kernel")["error"].mean()
        assert line.get_xdata() == pytest.approx(errors[names(ax.yaxis)].to_numpy())


def test_a_wild_model_is_marked_and_does_not_stretch_the_axis(awkward, draw):
    figure = draw("leaderboard", awkward, "leave-one-gpu-out", width="one-column")
    ax = figure.axes[0]
    assert ax.get_xlim()[1] < 1000
    assert [ax.get_xlim()[1], names(ax.yaxis).index("wild")] in markers(ax, ">").tolist()
    assert {"1.0e32%", "failed", "n/a", "patchy†", "on 50%"} <= {
        t.get_text() for t, _ in drawn_texts(figure)
    }


def test_the_table_and_the_figure_have_the_same_median(small):
    errors = rows_of(small, "leave-one-gpu-out", "roofline")["error"]
    table = tables_of(view_of(small))["leaderboard"][0]
    assert table.numbers["Median (%)"].iloc[0] == pytest.approx(errors.median())


def test_learning_curve_ends_with_every_gpu(learning, draw):
    ax = draw("learning_curve", learning, models="linear").axes[0]
    assert names(ax.xaxis) == ["1", "all"]
    expected = [
        rows_of(learning, name, "linear")["error"].mean() for name in ("one-gpu", "all-gpus")
    ]
    assert markers(ax, "^")[:, 1] == pytest.approx(expected)


def test_importance_has_each_inputs_mean_over_folds(learning, draw):
    shuffled = learning.model_tables("all-gpus", "linear")["permutation_importance"]
    means = shuffled.groupby("feature")["increase"].mean().rename(column_label)
    ax = draw("importance", learning).axes[0]
    widths = [bar.get_width() for bar in ax.patches]
    assert widths == pytest.approx(sorted(widths, reverse=True), rel=1e-12)  # two inputs tie
    assert dict(zip(names(ax.yaxis), widths, strict=True)) == pytest.approx(means.to_dict())


def test_steps_have_predicted_over_measured_time(stepped, draw):
    product_s = 2 * 4096**3 / stepped.measurements.query("gpu == 'T4'")["peak_flops"].iloc[0]
    ax = draw("steps", stepped).axes[-1]
    assert (ax.get_title("left"), names(ax.yaxis)) == ("T4", ["step, long", "step, short"])
    assert markers(ax, "s")[:, 0] == pytest.approx([3 * product_s / 0.07, product_s / 0.03])
    (table,) = tables_of(view_of(stepped))["steps"]
    assert table.cells["roofline"].iloc[-1] == f"{product_s / 0.03:.2f}"


def test_by_splits_a_chosen_metric_by_any_column(learning, draw):
    rows = rows_of(learning, "all-gpus", "scaled").merge(learning.measurements)
    factors = np.log(rows["predicted_s"] / rows["measured_s"]).abs()
    expected = 100 * np.expm1(factors.groupby(rows["problem_size"]).mean())
    options = {"by": "problem_size", "metric": "log_error"}
    grid = cells(draw("error_by", learning, "all-gpus", **options))
    assert list(grid.index) == ["65,536", "524,288", "4,194,304", "33,554,432"]
    assert grid["scaled"].to_numpy() == pytest.approx(expected.to_numpy())
    table = tables_of(view_of(learning, **options))["by"][0]
    assert table.numbers["scaled"].to_numpy() == pytest.approx(expected.to_numpy())


def test_a_users_score_is_drawn_by_fold_and_with_its_code_by_any_column(learning, draw):
    rows = rows_of(learning, "all-gpus", "scaled")
    for column, metric in (("fold", "worst_error"), ("kernel", worst_error)):
        grid = cells(draw("error_by", learning, "all-gpus", by=column, metric=metric))
        assert grid["scaled"].to_dict() == pytest.approx(
            rows.groupby(column)["error"].max().to_dict()
        )


def test_a_metric_ranks_the_leaderboard(small, draw):
    ax = draw("leaderboard", small, "leave-one-gpu-out", metric="within_25").axes[0]
    lines = scores(small, "leave-one-gpu-out").nlargest(3, "within_25")
    assert names(ax.yaxis)[:3] == list(lines.index)
    assert lines["rank"].tolist() != [1, 2, 3]  # MAPE's order is another
