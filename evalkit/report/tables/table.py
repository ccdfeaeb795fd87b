"""A table of the report, before it is typeset."""

from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True, kw_only=True)
class ReportTable:
    """``cells`` is the text that is shown, and ``data`` goes to the CSV file.

    ``numbers`` has the value behind each cell of the columns that are numbers, and ``bold`` says
    which of a column's cells are bold. ``prose`` gives the columns that wrap, each with its share
    of the table's width. With ``one_column``, LaTeX sets it in one column of a paper.
    With ``collapsed``, the page shows only its title until that is clicked.
    """

    title: str
    caption: str
    data: pd.DataFrame
    cells: pd.DataFrame
    numbers: dict[str, pd.Series] = field(default_factory=dict)
    bold: dict[str, pd.Series] = field(default_factory=dict)
    prose: dict[str, float] = field(default_factory=dict)
    one_column: bool = False
    collapsed: bool = False

    def bold_in(self, column: str) -> list[bool]:
        return list(self.bold.get(column, [False] * len(self.cells)))


Tables = dict[str, list[ReportTable]]  # by the name of the files that they share
