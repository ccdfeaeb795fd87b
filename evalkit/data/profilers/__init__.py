"""Profilers' exports as measurements. Each module here reads one tool's formats, and lists them as ``LAYOUTS``."""

from evalkit.data.profilers._detect import is_export
from evalkit.data.profilers._importing import import_exports

__all__ = ["import_exports", "is_export"]
