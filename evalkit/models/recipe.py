# ruff: noqa
from dataclasses import replace
from evalkit.models.entry import ModelEntry as Recipe, entries_of, features_named
from evalkit.models.wrappers.tuned import MAPE


def _legacy(e):
    return replace(e, objective=e.objective or MAPE, base=e.base and _legacy(e.base))


def recipes_of(spec, folder, objective=MAPE):
    return [_legacy(e) for e in entries_of(spec, folder, objective)]
