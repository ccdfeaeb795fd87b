# TEMPORARY: delete once data/ calls columns.has_times(sheet)
# ruff: noqa
from typing import Any


def Cells(sheet: Any, decimal: Any = None) -> Any:
    return sheet
