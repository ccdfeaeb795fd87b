"""A user's own GPUs, from a table or a device file."""

from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from evalkit._support.errors import InputError, unknown
from evalkit._support.events import listener
from evalkit.data.readers.cells import Cells
from evalkit.data.readers.sheet import read_sheet
from evalkit.data.readers.units import squeezed
from evalkit.data.table import as_text
from evalkit.hardware.catalogue import TEXT_COLUMNS, Catalogue, built_in_catalogue
from evalkit.hardware.device_file import gpu_row

# Vendors write GB for a memory size in GiB.
_OTHER_TITLES = {
    "name": "gpu",
    "memorygb": "memory_gib",
    "vramgb": "memory_gib",
    "vramgib": "memory_gib",
}
_MISSPELT = 0.8  # how alike a title and a known one must be, from 0 to 1
_MAY_BE_ZERO = ("l2_mib",)


def load_catalogue(extra: Path | None = None) -> Catalogue:
    """The built-in catalogue. A table or device file ``extra`` adds GPUs, or overrides cells."""
    known = built_in_catalogue()
    if extra is None:
        return known
    if extra.suffix.lower() == ".json":
        given = gpu_row(extra)
    else:
        given = _own_table(extra, ["gpu", *known.table.columns])
    given.index = pd.Index([known.listed_name(name) for name in given.pop("gpu")])
    twice = given.index[given.index.duplicated()]
    if len(twice):
        raise InputError(f'{extra}: the GPU "{twice[0]}" has two rows. Keep one.')
    return known.updated(given)


def _own_table(path: Path, names: list[str]) -> pd.DataFrame:
    by_key = {squeezed(name): name for name in names} | _OTHER_TITLES
    sheet = read_sheet(path, lambda title: squeezed(title) in by_key)
    for finding in sheet.findings:
        listener().say(finding.message)
    cells = Cells(sheet)
    table = pd.DataFrame(index=sheet.cells.index)
    for title in sheet.titles:
        name = by_key.get(squeezed(title))
        if name is None and _holds_remarks(cells, title, list(by_key)):
            continue
        if name is None:
            raise InputError(f"{path}: {unknown('column', title, names)}")
        if name in ("gpu", *TEXT_COLUMNS):
            table[name] = as_text(sheet.cells[title])
            continue
        table[name] = cells.numbers(title)
        if name not in _MAY_BE_ZERO:
            sheet.refuse(table[name] <= 0, f"`{name}` must be above zero. Correct it or blank it.")
    if "gpu" not in table or table["gpu"].isna().any():
        raise InputError(f"{path}: every row needs a name in the column `gpu`.")
    return table


def _holds_remarks(cells: Cells, title: str, known: list[str]) -> bool:
    """Whether an unknown column holds no numbers, and its title is not a misspelt known one."""
    is_filled = cells.sheet.cells[title].notna().any()
    holds_numbers = is_filled and (cells.is_numeric(title) or cells.has_units(title))
    return not holds_numbers and not get_close_matches(squeezed(title), known, cutoff=_MISSPELT)
