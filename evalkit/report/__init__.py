"""Figures, tables and ``report.html``, from a run folder alone.

Each figure is a function here, such as ``leaderboard(run)``, that returns a matplotlib ``Figure``.
Every name is imported on first use, so that importing this package loads no plotting library.
Type checkers read the names from ``__init__.pyi``.
"""

from importlib import import_module
from typing import Any

from evalkit.plugins import modules_of

_MODULES = {
    "write_report": "evalkit.report.output",
    "write_comparison": "evalkit.report.output",
    "check_report_options": "evalkit.report.options",
}
_FIGURES = {name.replace("-", "_"): name for name in modules_of("evalkit.report.figures")}

__all__ = [*_MODULES, *_FIGURES]


def __getattr__(name: str) -> Any:
    if name in _FIGURES:
        return import_module("evalkit.report.registry").figure_function(_FIGURES[name])
    if name not in _MODULES:
        raise AttributeError(f"module 'evalkit.report' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
