"""Read a column that holds a whole launch, written as ``(224000 1 1) (128 1 1)``."""

import re
from dataclasses import replace

import pandas as pd

from evalkit.data.columns import KEY
from evalkit.data.readers.quantities import MISSING
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.titles import match_title

_THREE_SIDES = r"\(\s*(\d+)[\s,]+(\d+)[\s,]+(\d+)\s*\)"
_GRID_AND_BLOCK = re.compile(rf"^{_THREE_SIDES}[\s,x]*{_THREE_SIDES}$", re.ASCII)
_GRID = ["grid_x", "grid_y", "grid_z"]
_BLOCK = ["block_x", "block_y", "block_z"]


def with_launch_columns(sheet: Sheet) -> Sheet:
    """Add the sides and the totals of the grid and the block, if one column holds them all.

    A column that the table has already is kept, except the one that held them as text.
    """
    for title, cells in sheet.cells.select_dtypes(exclude="number").items():
        first = cells.first_valid_index()
        if first is None or not _GRID_AND_BLOCK.match(str(cells.at[first])):
            continue
        match = match_title(str(title))
        if match and match.name in KEY:
            continue
        sides = cells.str.extract(_GRID_AND_BLOCK).astype(float).set_axis(_GRID + _BLOCK, axis=1)
        is_blank = cells.isna() | cells.str.lower().isin(MISSING)
        sheet.refuse(
            sides["grid_x"].isna() & ~is_blank,
            f"`{title}` is not a grid and a block, such as (4096 1 1) (128 1 1). "
            "Correct it or blank it.",
        )
        sides["blocks"] = sides[_GRID].prod(axis=1, skipna=False)
        sides["threads_per_block"] = sides[_BLOCK].prod(axis=1, skipna=False)
        rest = sheet.cells.drop(columns=title) if match else sheet.cells
        present = [found.name for found in map(match_title, rest) if found]
        launch = sides.drop(columns=present, errors="ignore")
        return replace(sheet, cells=pd.concat([rest, launch], axis=1))
    return sheet
