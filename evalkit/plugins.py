"""Finding a model, dataset, split or other extension by its name.

A name is one of four things, tried in this order:

- built in: a module of evalkit, named after it with ``_`` for ``-``;
- an entry point that another package declares, in a group such as ``evalkit.models``;
- ``file.py:name``, for something in the user's file;
- an import path, as ``package.module.name`` or ``package.module:name``.
"""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from evalkit._support.errors import InputError, describe, unknown
from evalkit._support.events import listener

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from evalkit._support.user_code import UserCode


def modules_of(package: str) -> dict[str, str]:
    """Map each public name to its module's path, for the modules of ``package``.

    No module is imported. Those whose names start with ``_`` hold shared code, and are left out.
    """
    modules = pkgutil.iter_modules(import_module(package).__path__)
    names = [module.name for module in modules if not module.name.startswith("_")]
    return {name.replace("_", "-"): f"{package}.{name}" for name in names}


@dataclass(frozen=True)
class Registry:
    """The extensions of one kind, such as all the models.

    Its errors have an empty spec key. The caller adds the right one with ``under``.

    Parameters
    ----------
    kind : str
        What one is called, such as ``"split"``. Its entry points are in ``evalkit.splits``.
    built_in : callable
        Gives each built-in one by name, or else the path of the module that defines it.
    attribute : str
        The name under which each of those modules holds it, such as ``"MODEL"``.
    accepts : callable, optional
        Whether an object from outside evalkit is a thing of this kind.
    expected : str, optional
        Completes "it must be ..." for one that is not.
    """

    kind: str
    built_in: Callable[[], Mapping[str, Any]] = dict
    attribute: str = ""
    accepts: Callable[[Any], bool] = lambda found: True
    expected: str = ""

    def entry_points(self) -> "dict[str, EntryPoint]":
        """Return the entry points of other packages, by name. None can replace a built-in name."""
        from importlib.metadata import entry_points

        built_in = self.built_in()
        found = entry_points(group=f"evalkit.{self.kind}s")
        return {entry.name: entry for entry in sorted(found, key=str) if entry.name not in built_in}

    def names(self) -> list[str]:
        """The built-in names and those of plug-ins. Nothing is imported."""
        return [*self.built_in(), *self.entry_points()]

    def all(self) -> dict[str, Any]:
        """Load everything, by name. A plug-in that fails to load is left out, with a warning."""
        built_in = {name: self.find(name) for name in self.built_in()}
        return built_in | self.plug_ins()

    def plug_ins(self) -> dict[str, Any]:
        """Load what other packages add, by name, with a warning for each that fails to load."""
        found = {}
        for name, entry in self.entry_points().items():
            try:
                found[name] = self._plug_in(entry)
            except InputError as error:
                listener().say(str(error), "warning")
        return found

    def find(self, name: str, folder: Path = Path(), code: "UserCode | None" = None) -> Any:
        """Return the object that ``name`` refers to. A user's file is relative to ``folder``.

        Each call reads and runs that file again, so keep the result for the length of a run. To use
        an earlier version of the file, pass the result of ``read_code`` as ``code``.
        """
        built_in = self.built_in()
        if name in built_in:
            found = built_in[name]
            is_module_path = isinstance(found, str)
            return getattr(import_module(found), self.attribute) if is_module_path else found
        if name.endswith(".py"):
            raise InputError(
                f'say what in the file is the {self.kind}, as in "{name}:My{self.kind.title()}".',
                (),
            )
        code = code or read_code(name, folder)
        if code is None and name in self.entry_points():
            return self._plug_in(self.entry_points()[name])
        owner, _, member = name.rpartition(":" if ":" in name else ".")
        if not owner:
            listed = self.kind in ("model", "dataset", "split")
            hint = f"`evalkit list {self.kind}s` shows them all." if listed else ""
            raise InputError(unknown(self.kind, name, self.names(), hint), ())
        try:
            module = code.module() if code else import_module(owner)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{owner} cannot be imported: {describe(error)}. Correct it, or install it.", ()
            ) from None
        if not hasattr(module, member):
            raise InputError(f"{owner}: {unknown(self.kind, member, self._offered(module))}", ())
        return self._checked(getattr(module, member), name)

    def _plug_in(self, entry: "EntryPoint") -> Any:
        package = entry.dist.name if entry.dist else entry.module
        label = f'"{entry.name}", of the package {package},'
        try:
            found = entry.load()
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The {self.kind} {label} cannot be loaded: {describe(error)}. "
                "Update that package, or remove it.",
                (),
            ) from None
        return self._checked(found, label)

    def _checked(self, found: Any, label: str) -> Any:
        if not self.accepts(found):
            raise InputError(f"{label} is not a {self.kind}: it must be {self.expected}.", ())
        return found

    def _offered(self, module: ModuleType) -> list[str]:
        public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
        return [name for name, value in public.items() if self.accepts(value)]


def user_file(name: str, folder: Path) -> Path | None:
    """Return the file of a ``file.py:name``, or None for any other kind of name."""
    file = name.rpartition(":")[0]
    return (folder / Path(file).expanduser()).absolute() if file.endswith(".py") else None


def read_code(name: str, folder: Path) -> "UserCode | None":
    """Read the source files of a ``file.py:name``. Any other kind of name gives None."""
    from evalkit._support.user_code import UserCode

    file = user_file(name, folder)
    if file is None:
        return None
    if not file.is_file():
        raise InputError(f"{file}: no such file. Paths in a spec start at the spec's folder.", ())
    try:
        code = UserCode.read(file)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}.", ()) from None
    code.forget()
    return code


def short_name(name: str) -> str:
    """The last part of a ``file.py:name`` or an import path, for a label."""
    return name.rpartition(":" if ":" in name else ".")[2]
