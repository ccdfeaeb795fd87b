"""A heat map of the leading model's score on each kernel and GPU."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit.report import captions, groups
from evalkit.report.plotting import heat_map
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView
from evalkit.results.scores import Score

ORDER = 71
NEEDS = "scored rows of two or more kernels on two or more GPUs"
ON_REQUEST = True


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    score = view.row_score
    varied = [name for name in view.featured if _has_several_of_each(view.data_info(name))]
    for protocol in view.first_protocols(1, varied):
        model = view.leader(protocol)
        table = groups.score_groups(view, view.predictions(protocol, model), ["kernel", "gpu"])
        table = table.astype({"kernel": "str", "gpu": "str"}).sort_values(["kernel", "gpu"])
        if table["kernel"].nunique() < 2 or table["gpu"].nunique() < 2:
            continue
        badness = groups.badness(score, table[score.name])
        table, note = heat_map.mark_shown(
            view.plot_options, table, badness, kernel="kernel", gpu="GPU"
        )
        yield FigureSpec(
            title="Error by kernel and GPU",
            caption=join_sentences(
                f"{captions.score_name(score)} of {view.label(model)}, the leading model, on each "
                "kernel and GPU.",
                captions.blank_cells(table, "kernel", "gpu"),
                note,
                captions.substitute_score(view, score),
            ),
            table=table,
            draw=partial(_draw, score=score, title=view.plot_options.panel_title(model, protocol)),
            protocols=[protocol],
            models=[model],
            suffix=protocol,
        )


def _has_several_of_each(info: dict[str, int]) -> bool:
    return info["kernels"] > 1 and info["gpus"] > 1


def _draw(options: PlotOptions, table: pd.DataFrame, *, score: Score, title: str) -> PaperFigure:
    grid = heat_map.pivot(table, "kernel", "gpu", score.name).sort_index(axis=1)
    figure, _ = heat_map.score_map(options, grid, score, title)
    return figure
