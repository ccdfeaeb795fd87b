"""A heat map of the score in predicting each GPU from each other one."""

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

ORDER = 72
NEEDS = "the split from-one-gpu"

_MOST_MODELS = 2
_PAIR = ["source_gpu", "target_gpu"]


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    score = view.fold_score
    for protocol in view.first_protocols(1, view.with_gpu_pairs):
        folds = view.fold_scores(protocol).merge(_gpu_pairs(view, protocol), on="fold")
        for model in view.top_models(protocol, _MOST_MODELS):
            table = folds[folds["model"] == model].sort_values(_PAIR)
            table = table[list(dict.fromkeys([*_PAIR, "mape", score.name]))]
            badness = groups.badness(score, table[score.name])
            table, note = heat_map.mark_shown(
                view.plot_options,
                table,
                badness,
                source_gpu="training GPU",
                target_gpu="predicted GPU",
            )
            yield FigureSpec(
                title="Error by source and target GPU",
                caption=join_sentences(
                    f"{captions.score_name(score)} of {view.label(model)} when it is trained on "
                    "one GPU alone and predicts another.",
                    note,
                    captions.substitute_score(view, score),
                ),
                table=table,
                draw=partial(
                    _draw, score=score, title=view.plot_options.panel_title(model, protocol)
                ),
                protocols=[protocol],
                models=[model],
                suffix=model,
            )


def _gpu_pairs(view: RunView, protocol: str) -> pd.DataFrame:
    """Return the ``source_gpu`` and ``target_gpu`` of each ``fold``."""
    sources = view.metrics.loc[view.metrics["protocol"] == protocol, ["fold", "source_gpu"]]
    targets = view.predictions(protocol)[["fold", "gpu"]].drop_duplicates("fold").astype("str")
    return sources.drop_duplicates("fold").merge(targets.rename(columns={"gpu": "target_gpu"}))


def _draw(options: PlotOptions, table: pd.DataFrame, *, score: Score, title: str) -> PaperFigure:
    grid = heat_map.pivot(table, "source_gpu", "target_gpu", score.name).sort_index(axis=1)
    figure, ax = heat_map.score_map(options, grid, score, title)
    ax.set(xlabel="Predicted GPU", ylabel="Training GPU")
    return figure
