"""A run's leaderboard as text, for the terminal and for a notebook."""

import shutil
import sys
from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd

from evalkit._support import formatting
from evalkit.results.leaderboard import comparisons_in_words
from evalkit.results.scores import Score, rmse_name

_MODEL = "Model"
_AGAINST = "Against "
_COLUMN_GAP = 2


def leaderboard_cells(
    lines: pd.DataFrame, scores: Mapping[str, Score], rank_by: Score
) -> pd.DataFrame:
    """Format one protocol's scored models as a table of text, with its headings as columns.

    The score that ranks them comes first, with its interval. MAPE, bias and RMSE are always there,
    and so are the user's own scores.
    """
    scored = lines[lines["status"] == "ok"]
    cells = {
        "#": scored["rank"].astype("str").fillna(""),
        _MODEL: scored["model"],
        _heading(rank_by): scored[rank_by.name].map(rank_by.number),
    }
    if not rank_by.pooled:
        cells["Interval"] = _intervals(scored, rank_by)
        if f"{rank_by.name}_pooled" in scores:
            cells["Pooled"] = scored[f"{rank_by.name}_pooled"].map(rank_by.number)
    spread = scored.get(f"{rank_by.name}_seed_std")
    if spread is not None and spread.notna().any():
        cells["Seed sd"] = spread.map(rank_by.number)
    users = [name for name, score in scores.items() if not (score.is_built_in or score.pooled)]
    for name in ("mape", "bias", rmse_name(scores), *users):
        cells.setdefault(_heading(scores[name]), scored[name].map(scores[name].number))
    if (scored["coverage"] < 1).any():
        cells["Coverage"] = scored["coverage"].map(formatting.share)
    references = scored.loc[scored["rank"].notna(), "compared_to"]
    if len(references) > 1:
        cells[_AGAINST + references.iloc[0]] = comparisons_in_words(scored, rank_by)
    return pd.DataFrame(cells)


def fit_to_terminal(cells: pd.DataFrame, optional: Iterable[str]) -> pd.DataFrame:
    """Drop ``optional`` columns, in order, until a table of text fits the terminal, if any."""
    if not sys.stdout.isatty():
        return cells
    room = shutil.get_terminal_size().columns + _COLUMN_GAP
    for heading in optional:
        if sum(max(map(len, [name, *cells[name]])) + _COLUMN_GAP for name in cells) > room:
            cells = cells.drop(columns=heading, errors="ignore")
    return cells


def number_headings(cells: pd.DataFrame) -> list[str]:
    """Return the columns of ``leaderboard_cells`` that hold numbers."""
    return [name for name in cells if name != _MODEL and not name.startswith(_AGAINST)]


def unranked_notes(lines: pd.DataFrame) -> pd.Series:
    """Return a line for each unranked model of a protocol, which says why it has no rank."""
    unranked = lines[lines["reason"].notna()]
    state = unranked["status"].replace("ok", "not ranked")
    return unranked["model"] + ": " + state + ": " + unranked["reason"]


def legend(rank_by: Score) -> str:
    """Return the note that explains the table's columns."""
    return (
        "Scores are means over folds, with a 95% interval. Pooled is over all rows. A bias under 1 "
        f"predicts low. The last column compares {rank_by.label} fold by fold, by a paired t-test "
        "with Holm's correction. It needs three folds, and a gap is significant if p < 0.05."
    )


def as_html(name: str, summary: pd.DataFrame, scores: Mapping[str, Score], rank_by: Score) -> str:
    """Render every protocol for Jupyter. ``tex2jax_ignore`` keeps a ``$`` in a name as text."""
    parts = [f"<h4>{escape(name)}</h4>"]
    for protocol, lines in summary.groupby("protocol", sort=False):
        knew = escape(lines["knew"].iloc[0])
        parts.append(f"<p><b>{escape(str(protocol))}</b><br><small>{knew}</small></p>")
        cells = leaderboard_cells(lines, scores, rank_by)
        if not cells.empty:
            parts.append(cells.to_html(index=False, border=0))
        parts += [f"<div><small>{escape(note)}</small></div>" for note in unranked_notes(lines)]
    parts.append(f"<p><small>{escape(legend(rank_by))}</small></p>")
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _heading(score: Score) -> str:
    return score.title.replace(f"({score.unit})", score.unit)


def _intervals(lines: pd.DataFrame, score: Score) -> pd.Series:
    low = lines[f"{score.name}_low"]
    high = lines[f"{score.name}_high"]
    between = " to " if (low < 0).any() else "-"
    text = low.map(score.number).astype("str") + between + high.map(score.number).astype("str")
    return text.where(low.notna(), "")
