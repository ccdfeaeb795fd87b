"""Importers for the exports of profilers, tuners and benchmark harnesses.

Each public module reads one format, and lists its ``Layout`` objects in ``LAYOUTS``. To add a
format, add such a module: ``trtexec.py`` is a short example.

A reader is given an ``Export`` (``_export``), parses it with ``_json`` or ``_table``, and yields
launches. ``_import`` then names their GPUs (``_gpus``), joins the files (``_join``), reduces the
launches to workloads (``_workloads``), and builds the table.
"""

from evalkit.data.profilers._import import import_exports, is_export

__all__ = ["import_exports", "is_export"]
