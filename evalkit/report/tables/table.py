"""Build a table from its columns, and write it as Markdown. Runs and the benchmark share this."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from evalkit.data.columns import TARGET, Target
from evalkit.report.text import bias_text, one_line
from evalkit.results.scores import Score, scores_for


@dataclass(frozen=True)
class Column:
    """One column of a table. Make one with ``text_column`` or ``number_column``.

    Attributes
    ----------
    values
        The number behind each cell, which the page sorts by. None for a column of text.
    share
        For text that LaTeX should wrap, the column's share of the table's width.
    """

    texts: list[str]
    bold: list[bool]
    values: pd.Series | None = None
    share: float | None = None

    def with_bold(self, is_bold: Iterable[bool]) -> "Column":
        return replace(self, bold=list(map(bool, is_bold)))


@dataclass(kw_only=True)
class Table:
    """A table of the report. A column with no text in any cell is left out.

    Attributes
    ----------
    data
        What the CSV file holds: unrounded numbers, and often more columns than are shown.
    columns
        The columns that are shown, by their headings.
    one_column
        Whether LaTeX sets it in one column of a two-column paper.
    collapsed
        Whether the page shows only its title until that is clicked.
    name
        Unique on its page, which sets it. It names the table's download and its LaTeX label.
    """

    title: str
    caption: str
    data: pd.DataFrame
    columns: dict[str, Column]
    one_column: bool = False
    collapsed: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        self.columns = {name: column for name, column in self.columns.items() if any(column.texts)}

    @property
    def cells(self) -> pd.DataFrame:
        """The text of every cell."""
        return pd.DataFrame({name: column.texts for name, column in self.columns.items()})

    @property
    def row_heading(self) -> str:
        """The heading of the column that names the rows. It stays in view as a table scrolls."""
        return "Model" if "Model" in self.columns else next(iter(self.columns), "")

    @property
    def numbers(self) -> dict[str, pd.Series]:
        """The values of each column of numbers."""
        columns = self.columns.items()
        return {name: column.values for name, column in columns if column.values is not None}


Tables = dict[str, list[Table]]  # by the name of the file that they share


def text_column(texts: Iterable[str], share: float | None = None) -> Column:
    """Make a column of text. With a ``share`` of the table's width, LaTeX wraps it."""
    cells = list(texts)
    return Column(cells, [False] * len(cells), share=share)


def number_column(values: pd.Series, texts: Callable[[Any], str] | Iterable[str]) -> Column:
    """Make a column of numbers. ``texts`` is a function that formats one, or every cell's text."""
    column = text_column(map(texts, values) if callable(texts) else texts)
    return replace(column, values=values.astype(float))


def score_heading(score: Score) -> str:
    """Return the heading of a score's column. For a time, the unit is in each cell."""
    return score.title.removesuffix(" (s)")


def score_formatter(score: Score) -> Callable[[float], str]:
    """Return the function that formats a score in a cell under its ``score_heading``."""
    if score.fold_column == "bias":
        return bias_text
    return score.text if score.unit == "s" else score.number


def score_columns(rows: pd.DataFrame, scores: Iterable[Score]) -> dict[str, Column]:
    """Make a column for each of these scores that ``rows`` has."""
    return {
        score_heading(score): number_column(rows[score.name], score_formatter(score))
        for score in scores
        if score.name in rows
    }


def with_mape_and_rmse(score: Score) -> list[Score]:
    """Return a score, followed by MAPE and RMSE, which every ranking also reports."""
    names = ("mape", score.target.named("rmse"))
    return [score, *(scores_for(score.target)[name] for name in names if name != score.name)]


def leaderboard_columns(
    board: pd.DataFrame,
    models: Column,
    ranking: Mapping[str, Column],
    extra: Mapping[str, Column],
    target: Target = TARGET,
) -> dict[str, Column]:
    """Lay out the leaderboard of a run or of a benchmark, whose ``board`` has a row for each model.

    Each model's rank, name and family come first. Then come the ``ranking`` columns, which say why
    it has that rank, then its log error, MAPE and RMSE, and last the ``extra`` columns.
    """
    columns = {
        "Rank": number_column(board["rank"], board["rank"].astype("str").fillna("–")),
        "Model": models,
        "Family": text_column(board["family"]),
    }
    errors = score_columns(board, with_mape_and_rmse(scores_for(target)["log_error"]))
    return {**columns, **ranking, **errors, **extra}


def markdown_text(text: object) -> str:
    """Escape text so that Markdown shows it literally."""
    return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", one_line(text))


def markdown(table: Table) -> str:
    """Write a table as Markdown, under its title and caption."""
    columns = []
    for heading, column in table.columns.items():
        cells = zip(map(markdown_text, column.texts), column.bold, strict=True)
        body = [f"**{text}**" if is_bold else text for text, is_bold in cells]
        columns.append([markdown_text(heading), "---" if column.values is None else "---:", *body])
    lines = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
    title = f"### {markdown_text(table.title)}"
    return "\n".join([title, "", markdown_text(table.caption), "", *lines, ""])
