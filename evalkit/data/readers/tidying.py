"""From the cells that a person saved to a table: titles on top, and only measurements below."""

from pathlib import Path

import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit.data.readers.titles import holds_times
from evalkit._support.text import unprotect
from evalkit.data.findings import Finding
from evalkit.data.readers.header import holds_only_units
from evalkit.data.readers.text_table import too_wide
from evalkit.data.readers.units import split_title, title_unit

_NO_KERNEL = r"(?:grand )?totals?:?|geomean"
_TOTAL = rf"{_NO_KERNEL}|sum|average|mean"
_RULE = ":?[-=]{3,}:?"  # under the header of a Markdown table
_MOST_TOTALS = 5  # rows. A column with no more blanks than this is "full"
_TITLES_COMPARED = 3  # a row that starts as the header does is a repeat of it


def tidied(raw: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, list[Finding]]:
    """The first row becomes the titles. Blank rows, notes, totals and repeats of the header go."""
    raw = pd.DataFrame({at: column.fillna("").str.strip() for at, column in raw.items()})
    header = raw.iloc[0]
    body = raw.iloc[1:]
    titles = [" ".join(str(unprotect(title)).lstrip("\ufeff#").split()) for title in header]
    named = [at for at, title in enumerate(titles) if title]
    if not named:
        raise InputError(f"{path}: has no header. Put the names of the columns above the rows.")

    filled = body != ""
    notes = _notes(body, filled, named)
    keep = filled.any(axis=1) & ~notes & ~_decoration(header, body, named)
    overflowing = keep & filled.iloc[:, named[-1] + 1 :].any(axis=1)
    if overflowing.any():
        raise too_wide(path, overflowing.idxmax())

    cells = body.loc[keep].iloc[:, named].set_axis([titles[at] for at in named], axis=1)
    cells = without_duplicates(_with_units_row(cells), path)
    _refuse_repeated_markdown_tables(cells, body.iloc[:, named[0]].str.fullmatch(_RULE), path)
    cells = pd.DataFrame({title: _as_written(column) for title, column in cells.items()})
    if not notes.any():
        return cells, []
    wording = "{path}: skipped as notes or totals: line {lines:6}."
    return cells, [Finding.of("skipped-rows", wording, path=path, lines=body.index[notes])]


def without_duplicates(cells: pd.DataFrame, path: Path | str) -> pd.DataFrame:
    """One of each column that is there twice. Different columns may not share a title."""
    for title in cells.columns[cells.columns.duplicated()]:
        first, *others = (column for _, column in cells[title].items())
        if not all(map(first.equals, others)):
            raise InputError(f'{path}: two different columns are called "{title}". Rename one.')
    return cells.loc[:, ~cells.columns.duplicated()]


def _refuse_repeated_markdown_tables(cells: pd.DataFrame, is_rule: pd.Series, path: Path) -> None:
    """Refuse Markdown tables that list the same workloads, since only their headings differ.

    They would be merged as repeats, although each is for another GPU, precision or version.
    """
    rules = is_rule.index[is_rule]
    if len(rules) < 2:
        return
    labels = [
        title
        for title, column in cells.items()
        if not holds_times(title) and not column.str.fullmatch(r"[\d,]*\.\d+\D*").any()
    ]
    if not labels:
        return
    table_of_row = is_rule.cumsum()[cells.index]
    if table_of_row.groupby([cells[title] for title in labels]).nunique().max() > 1:
        raise InputError(
            f"{path}: the tables that start at line {listing(rules - 1)} list the same workloads. "
            "Join them, with a column for what differs, such as `gpu` or `precision`."
        )


def _decoration(header: pd.Series, body: pd.DataFrame, named: list[int]) -> pd.Series:
    """The rows that repeat the header, or rule it off."""
    compared = named[:_TITLES_COMPARED]
    repeated = (body.iloc[:, compared] == header.iloc[compared]).all(axis=1)
    starts_ruled = body.iloc[:, named[0]].str.fullmatch(_RULE)
    ends_ruled = body.iloc[:, named[-1]].str.fullmatch(_RULE)
    return repeated | (starts_ruled & ends_ruled)


def _notes(body: pd.DataFrame, filled: pd.DataFrame, named: list[int]) -> pd.Series:
    """The rows that are comments, totals, or a lone cell at the left."""
    if len(named) == 1:
        return pd.Series(False, index=body.index)
    first = body.iloc[:, named[0]]
    comments = first.str.match("# ")
    totals = first.str.fullmatch(_TOTAL, case=False) & _stands_apart(body, filled, named[0])
    lone = (filled.sum(axis=1) == 1) & filled.iloc[:, : named[0] + 1].any(axis=1)
    if len(body) and holds_only_units(body.iloc[0]):
        lone.iloc[0] = False
    return comments | totals | lone


def _stands_apart(body: pd.DataFrame, filled: pd.DataFrame, first: int) -> pd.Series:
    """The rows that a kernel called ``sum`` would not be.

    They leave blank a column of text that is otherwise full, as a total leaves the GPU, or they
    put a word in a first column of numbers. A wide table has no such column, so the word decides.
    """
    rows = filled.any(axis=1).sum()
    if 2 * body.iloc[:, first].str.fullmatch(r"[\d.,]+").sum() > rows:
        return pd.Series(True, index=body.index)
    texts = [at for at in body if body[at].head().str.match(r"[^\W\d]").any()]
    if texts == [first]:
        return body.iloc[:, first].str.fullmatch(_NO_KERNEL, case=False)
    full = [at for at in texts if filled[at].sum() >= rows - _MOST_TOTALS]
    return ~filled[full].all(axis=1)


def _with_units_row(cells: pd.DataFrame) -> pd.DataFrame:
    """A first row that holds only units goes into the titles."""
    if cells.empty or not holds_only_units(cells.iloc[0]):
        return cells
    units = [cell.strip("()[]") for cell in cells.iloc[0]]
    titles = [
        f"{title} ({unit})" if title_unit(unit) and split_title(title)[1] != unit else title
        for title, unit in zip(cells.columns, units, strict=True)
    ]
    return cells.iloc[1:].set_axis(titles, axis=1)


def _as_written(column: pd.Series) -> pd.Series:
    protected = column.str.startswith("'")
    if protected.any():
        column = column.mask(protected, column[protected].map(unprotect))
    accented = ~column.str.isascii()
    if accented.any():  # macOS stores accents apart, and web pages bring no-break spaces
        composed = column[accented].str.normalize("NFC").str.replace("\u00a0", " ")
        column = column.mask(accented, composed)
    return column.mask(column == "")
