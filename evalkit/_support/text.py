"""Write users' names safely into file names and CSV files, and read them back."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from evalkit._support.storage import atomic

_FORMULA_STARTS = tuple("=+-@\t\r")
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d")
# Later versions of pandas read floats exactly by default, and warn of the option.
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__.startswith("3.0.") else {}


def file_name(text: str) -> str:
    """Turn a text into a file name that is safe on any system, and differs for different texts."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:60]
    if plain == text and plain and not _RESERVED.fullmatch(plain):
        return plain
    return f"{plain}-{hashlib.sha256(text.encode()).hexdigest()[:6]}".lstrip("-")


def protect(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if _is_formula(cell) else cell


def unprotect(cell: object) -> object:
    """Undo ``protect``."""
    return str(cell).removeprefix("'") if _is_formula(cell) else cell


def _is_formula(cell: object) -> bool:
    """Return whether a cell starts as a formula, after any apostrophes, which must survive too."""
    return isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table atomically, escaping text that a spreadsheet would run as a formula."""
    safe = table.rename(columns=protect)
    for position, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, safe.iloc[:, position].astype(object).map(protect))
    with atomic(path) as temporary:
        safe.to_csv(temporary, index=False, lineterminator="\n")


def read_csv(path: Path | BinaryIO, text: Iterable[str]) -> pd.DataFrame:
    """Read what ``write_csv`` wrote. The columns ``text`` stay text, even ``1`` or ``NA``."""
    kinds = {protect(name): "str" for name in text}
    table = pd.read_csv(path, dtype=kinds, keep_default_na=False, na_values=[""], **_EXACT_FLOATS)
    for name in table.columns[table.dtypes == "str"]:
        table[name] = table[name].map(unprotect).astype("str")
    return table.rename(columns=unprotect)
