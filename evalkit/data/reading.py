"""A file of rows, as a table whose index is each row's line."""

from pathlib import Path

import numpy as np
import pandas as pd

from evalkit.errors import InputError


def read_table(path: Path) -> pd.DataFrame:
    """Read CSV or Parquet. Cells of a CSV file stay text until ``to_numbers``."""
    try:
        if path.suffix.lower() == ".parquet":
            table = pd.read_parquet(path)
        else:
            table = pd.read_csv(path, dtype="str", encoding="utf-8-sig", keep_default_na=False, na_values=[""])
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Paths in a spec start at the spec's folder.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a table: {error}") from None
    return table.set_axis(np.arange(len(table)) + 2)


def to_numbers(cells: pd.Series, path: Path) -> pd.Series:
    """A column as floats. A cell that is no number is refused, with its line."""
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    for line, cell in cells[cells.notna() & ~np.isfinite(numbers)].items():
        raise InputError(f'{path}, line {line}: "{cell}" in `{cells.name}` is not a number. Correct it or blank it.')
    return numbers
