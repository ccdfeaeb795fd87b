"""A heat map of each model's score in each fold."""

from collections.abc import Iterator

from evalkit.report.plotting import heat_map
from evalkit.report.render import FigureSpec
from evalkit.report.view import RunView

ORDER = 70
NEEDS = "scores in two or more folds. Under from-one-gpu, name the protocol"


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    protocols = [name for name in view.featured if view.fold_scores(name)["fold"].nunique() > 1]
    if not view.options.protocols:
        # Pairs of GPUs have the figure source-target, and random folds all look much the same.
        unpaired = [name for name in protocols if name not in view.with_gpu_pairs]
        not_random = [name for name in unpaired if not view.is_random(name)]
        protocols = (not_random or unpaired)[:1]
    for protocol in protocols:
        table = view.fold_scores(protocol)
        yield heat_map.by_group_figure(
            view, protocol, table, view.fold_score, "fold", "fold", protocol
        )
