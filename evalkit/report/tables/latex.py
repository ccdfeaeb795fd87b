"""Write tables, figure floats and the bibliography for LaTeX, with users' names escaped."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from evalkit import __version__
from evalkit.report.tables.table import Column, Table
from evalkit.report.text import one_line, shorten, shorten_uniquely
from evalkit.spec.schema import COLUMN_INCHES

_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would take them as options
    "\\": r"\textbackslash{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "µ": r"$\mu$",
    "μ": r"$\mu$",
    "λ": r"$\lambda$",
    "×": r"$\times$",
    "−": "$-$",
    "≈": r"$\approx$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "…": r"\ldots{}",
    "–": "--",
    "—": "---",
    "’": "'",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "®": r"\textregistered{}",
    "\0": "{}",  # a placeholder between hyphens, which TeX would join into a dash
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_LONGEST_UNWRAPPED = 24  # letters. A column with a longer cell wraps
_WRAPPED_SHARE = 0.17  # of the table's width, for such a column
_LONGEST_PIECE = 14  # the most letters of a name between two places where TeX may break it
_ROWS_PER_FLOAT = 30
_WRAPPED_ROWS_PER_FLOAT = 10
_GAP_SHARE = 0.03  # of the table's width, between two of its columns
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_EVALKIT_BIBTEX = f"""@misc{{evalkit,
  author = {{{{The evalkit authors}}}},
  title  = {{evalkit: a benchmark for analytical and learned models of {{GPU}} kernel time}},
  note   = {{Version {__version__}}}
}}"""


def latex_text(text: object) -> str:
    """Escape text as plain ASCII. A letter that pdfLaTeX lacks is written as its code point."""
    return "".join(map(_character, re.sub("-(?=-)", "-\0", one_line(text))))


def _character(character: str) -> str:
    if character in _SPECIAL or character.isascii():
        return _SPECIAL.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def figure_floats(figures: Iterable[dict[str, Any]]) -> str:
    """Write a float for each of these entries of ``report.json``, over one column or both."""
    lines = [r"% Needs \usepackage{graphicx}."]
    for figure in figures:
        is_wide = figure["width_inches"] > COLUMN_INCHES["one-column"]
        environment = "figure*" if is_wide else "figure"
        lines += [
            rf"\begin{{{environment}}}[tp]",
            r"\centering",
            rf"\includegraphics{{figures/{figure['name']}}}",
            rf"\caption{{{latex_text(figure['title'])}. {latex_text(figure['caption'])}}}",
            rf"\label{{fig:{figure['name']}}}",
            rf"\end{{{environment}}}",
            "",
        ]
    return "\n".join(lines)


def bibliography(texts: Iterable[str]) -> str:
    """Merge BibTeX texts and evalkit's own entry into one, sorted by key and with each key once."""
    entries: dict[str, str] = {}
    for entry in re.split(r"(?m)^\s*(?=@\w+\s*\{)", "\n".join([_EVALKIT_BIBTEX, *texts])):
        found = re.match(r"@\w+\s*\{\s*([^,\s]+)", entry)
        if found:
            entries.setdefault(found[1].lower(), entry.strip())
    comment = "% evalkit, and the models and measurements of this report."
    return "\n\n".join([comment, *(entries[key] for key in sorted(entries))]) + "\n"


def latex(tables: Iterable[Table]) -> str:
    """Return the tables as booktabs floats. A long table continues in further floats."""
    return "\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *map(_floats, tables)])


def _floats(table: Table) -> str:
    shares = [_share(column) for column in table.columns.values()]
    columns = list(zip(table.columns.values(), shares, strict=True))
    alignments = "".join(_alignment(column, share) for column, share in columns)
    headings = " & ".join(_heading(table, heading) for heading in table.columns)
    cells = [_cells(column, share, table.one_column) for column, share in columns]
    end = r" \tabularnewline" if any(shares) else r" \\"
    rows = [" & ".join(row) + end for row in zip(*cells, strict=True)]
    is_tall = any(column.share for column, _ in columns) and not table.one_column
    step = _WRAPPED_ROWS_PER_FLOAT if is_tall else _ROWS_PER_FLOAT
    environment = "table" if table.one_column else "table*"
    resize = "" if table.one_column else _SHRINK_TO_FIT  # one-column tables are sized to fit
    lines = []
    for start in range(0, len(rows), step):
        caption = f"{table.title}, continued." if start else f"{table.title}. {table.caption}"
        label = rf"\label{{tab:{table.name}}}" if table.name and not start else ""
        lines += [
            rf"\begin{{{environment}}}[tp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{latex_text(caption)}}}{label}\smallskip",
            rf"{resize}{{\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            headings + r" \\",
            r"\midrule",
            *rows[start : start + step],
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\end{{{environment}}}",
        ]
    return "\n".join(lines) + "\n"


def _share(column: Column) -> float | None:
    """Return the share of the table's width at which a column wraps, or None if it does not."""
    is_long = max(map(len, column.texts)) > _LONGEST_UNWRAPPED
    return column.share or (_WRAPPED_SHARE if is_long else None)


def _alignment(column: Column, share: float | None) -> str:
    if share:
        return rf"p{{{share}\linewidth}}"
    return "l" if column.values is None else "r"


def _heading(table: Table, heading: str) -> str:
    """Typeset a heading. Above numbers, which are narrow, it takes several lines."""
    if heading not in table.numbers:
        return latex_text(heading)
    if table.one_column:
        wrapped = sum(column.share or 0 for column in table.columns.values())
        share = (1 - _GAP_SHARE - wrapped) / len(table.numbers) - _GAP_SHARE
        text = _breakable(shorten(heading, 40), longest=8)
        return rf"\parbox[b]{{{share:.3f}\linewidth}}{{\raggedleft {text}\strut}}"
    if " " not in heading:
        return latex_text(heading)
    lines = r" \\ ".join(map(latex_text, shorten(heading, 32).rsplit(" ", 1)))
    return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"


def _cells(column: Column, share: float | None, one_column: bool) -> list[str]:
    if share:
        texts = shorten_uniquely(column.texts, 400 if share > 0.2 and not one_column else 80)
        return [rf"\raggedright {_breakable(text, _LONGEST_PIECE)}" for text in texts]
    cells = zip(map(latex_text, column.texts), column.bold, strict=True)
    return [rf"\textbf{{{text}}}" if is_bold else text for text, is_bold in cells]


def _breakable(text: str, longest: int) -> str:
    """Escape text and allow line breaks inside long names, so that they stay in their column."""
    pieces = re.findall(rf".{{1,{longest}}}?(?:[_:<,=/ ]+|-+|$)|.{{{longest}}}", text)
    joints = (" " if piece.endswith(" ") else r"\allowbreak{}" for piece in pieces)
    joined = (latex_text(piece) + joint for piece, joint in zip(pieces, joints, strict=True))
    return "".join(joined).removesuffix(r"\allowbreak{}")
