"""Pickles that carry the user's code, for a worker, a cluster or a saved model."""

import io
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from evalkit._support.libraries import local_modules
from evalkit._support.user_code import UserCode, code_of

_TRACKING_ID = 4  # its place among the arguments of cloudpickle's `_make_skeleton_class`


def pickled(
    value: Any,
    visit: Callable[[Any], None] = lambda item: None,
    persistent_id: Callable[[Any], Any] | None = None,
) -> bytes:
    """Pickle a value so that any process with the same libraries can load it.

    Classes and functions from a notebook, a script or a local module are pickled by value, with
    the variables that they use. Those from a ``file.py:name`` take their source files along. So
    equal pickles behave equally. ``visit`` is called on each object that is not a plain number,
    text or container. ``persistent_id`` is the method of that name in ``pickle.Pickler``.
    """
    content = io.BytesIO()
    with _local_modules_by_value():
        pickler = _Pickler(content, visit)
        if persistent_id:
            pickler.persistent_id = persistent_id
        pickler.dump(value)
    return content.getvalue()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, visit: Callable[[Any], None]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._visit = visit

    def reducer_override(self, item: Any) -> Any:
        self._visit(item)
        return _by_source(item) or _without_tracking_id(super().reducer_override(item))


def _without_tracking_id(reduced: Any) -> Any:
    """Remove the random id that cloudpickle gives a class, for which it has no option.

    With the id, a script's model would have a new hash, and be fitted again, each time that the
    script runs. A worker would also reuse one class object for every fold, so that anything stored
    on the class could leak between them.
    """
    if reduced is NotImplemented or getattr(reduced[0], "__name__", "") != "_make_skeleton_class":
        return reduced
    arguments = list(reduced[1])
    arguments[_TRACKING_ID] = None
    return reduced[0], tuple(arguments), *reduced[2:]


@contextmanager
def _local_modules_by_value() -> Iterator[None]:
    """Pickle local modules by value, since the loading process may lack them or have others."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [
        sys.modules[name]
        for name in local_modules(list(sys.modules))
        if name not in registered and getattr(sys.modules[name], "__name__", "") == name
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _by_source(item: Any) -> tuple[Any, ...] | None:
    """Reduce a module, class or function of a ``UserCode`` to a look-up in it. Else None."""
    if isinstance(item, ModuleType):
        code = code_of(item.__name__)
        return (_member, (code, item.__name__, [])) if code else None
    if not isinstance(item, type | FunctionType) or not isinstance(item.__module__, str):
        return None
    code = code_of(item.__module__)
    path = item.__qualname__.split(".")
    # The file may have been run again since, so the same name is enough.
    if code and getattr(_member(code, item.__module__, path), "__name__", "") == item.__name__:
        return _member, (code, item.__module__, path)
    return None


def _member(code: UserCode, module: str, path: list[str]) -> Any:
    """Import a module of the user's code, and follow a path of attributes from it."""
    found: Any = code.module(module)
    for name in path:
        found = getattr(found, name, None)
    return found
