"""Add a user's own GPUs to the catalogue, from a table or an OpenCL device file."""

from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from evalkit._support.errors import InputError, unknown
from evalkit._support.events import listener
from evalkit.data.readers.sheet import Sheet, read_sheet
from evalkit.data.readers.titles import title_key
from evalkit.data.table import as_text
from evalkit.hardware.catalogue import (
    RATED_MEMORY_CLOCK,
    TEXT_COLUMNS,
    Catalogue,
    built_in_catalogue,
)
from evalkit.hardware.device_file import gpu_row

# Vendors write GB for a memory size that is in GiB.
_SYNONYMS = {
    "name": "gpu",
    "memoryclockmhz": RATED_MEMORY_CLOCK,
    **dict.fromkeys(("memorygb", "vramgb", "vramgib"), "memory_gib"),
}
_MISSPELLING_SIMILARITY = 0.8  # from 0 to 1, between a title and a known one
_MAY_BE_ZERO = ("l2_mib",)


def load_catalogue(extra: Path | None = None) -> Catalogue:
    """Load the built-in catalogue. The file ``extra`` adds GPUs, or overrides their values."""
    catalogue = built_in_catalogue()
    if extra is None:
        return catalogue
    if extra.suffix.lower() == ".json":
        given = gpu_row(extra)
    else:
        given = _read_gpu_table(extra, ["gpu", *catalogue.table.columns])
    given.index = pd.Index([catalogue.listed_name(name) for name in given.pop("gpu")])
    repeated = given.index[given.index.duplicated()]
    if len(repeated):
        raise InputError(f'{extra}: the GPU "{repeated[0]}" has two rows. Keep one.')
    return catalogue.updated(given)


def _read_gpu_table(path: Path, names: list[str]) -> pd.DataFrame:
    name_of_key = {title_key(name): name for name in names} | _SYNONYMS
    sheet = read_sheet(path, lambda title: title_key(title) in name_of_key)
    for finding in sheet.findings:
        listener().say(finding.message)
    table = pd.DataFrame(index=sheet.cells.index)
    for title in sheet.titles:
        name = name_of_key.get(title_key(title))
        if name is None:
            if _holds_remarks(sheet, title, list(name_of_key)):
                continue
            raise InputError(f"{path}: {unknown('column', title, names)}")
        if name in ("gpu", *TEXT_COLUMNS):
            table[name] = as_text(sheet.cells[title])
            continue
        table[name] = sheet.numbers(title)
        if name not in _MAY_BE_ZERO:
            sheet.refuse(table[name] <= 0, f"`{name}` must be above zero. Correct it or blank it.")
    if "gpu" not in table or table["gpu"].isna().any():
        raise InputError(f"{path}: every row needs a name in the column `gpu`.")
    return table


def _holds_remarks(sheet: Sheet, title: str, known_keys: list[str]) -> bool:
    """Whether an unknown column holds no numbers, and its title is not a misspelt known one."""
    is_filled = sheet.cells[title].notna().any()
    if is_filled and (sheet.is_numeric(title) or sheet.has_units(title)):
        return False
    return not get_close_matches(title_key(title), known_keys, cutoff=_MISSPELLING_SIMILARITY)
