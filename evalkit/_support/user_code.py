"""Import a user's Python file from a snapshot of its source, isolated from other such files.

The file and the modules beside it become a package with a unique name. Within it,
``import costs`` means that folder's ``costs.py``, whatever other ``costs`` has been imported.
"""

import ast
import builtins
import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any, Self

from evalkit._support.fingerprint import digest
from evalkit._support.libraries import is_library_file, local_modules

_PREFIX = "_evalkit_user_"
_NAME_DIGITS = 32


@dataclass(frozen=True)
class UserCode:
    """A snapshot of a user's file, and of the files in its folder that it imports.

    It can be pickled and run on a machine that lacks the files. ``sources`` has their content, by
    path within the folder. ``package`` is a name that changes with the file's place and content.
    """

    file: Path
    sources: dict[str, bytes]
    package: str

    @classmethod
    def read(cls, file: Path) -> Self:
        """Take the snapshot. Nothing is run."""
        sources: dict[str, bytes] = {}
        waiting = [PurePosixPath(file.name)]
        while waiting:
            name = waiting.pop()
            if str(name) not in sources and (file.parent / name).is_file():
                sources[str(name)] = (file.parent / name).read_bytes()
                waiting += _possible_imports(name, sources[str(name)])
        return cls(
            file, sources, _PREFIX + digest(str(file), sorted(sources.items()))[:_NAME_DIGITS]
        )

    def module(self, name: str | None = None) -> ModuleType:
        """Import the file's module, or another module of the package by its full name."""
        _FINDER.packages.setdefault(self.package, self)
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        with isolated_imports():
            # For imports that no statement shows, such as a pickle's.
            if str(self.file.parent) not in sys.path:
                sys.path.append(str(self.file.parent))
            return importlib.import_module(name or f"{self.package}.{self._main}")

    def forget(self) -> None:
        """Remove the package from ``sys.modules``, so that its next use runs it again."""
        for name in [name for name in sys.modules if name.startswith(self.package)]:
            del sys.modules[name]

    def write_stub(self, folder: Path) -> None:
        """Write a module to ``folder``, through which a spawned process can import the package."""
        stub = f"__path__ = [{str(self.file.parent)!r}]\n"
        (folder / f"{self.package}.py").write_text(stub, "utf-8")

    @property
    def _main(self) -> str:
        return self.file.stem.replace(".", "_")

    def _spec(self, name: str) -> ModuleSpec | None:
        inner = name.split(".")[1:]
        stem = "/".join(inner)
        files = [self.file.name] if inner == [self._main] else [f"{stem}/__init__.py", f"{stem}.py"]
        file = next((file for file in files if file in self.sources), None)
        holds_files = not inner or any(path.startswith(f"{stem}/") for path in self.sources)
        if file is None and not holds_files:
            return None  # Python's own finder looks on the disk
        spec = ModuleSpec(name, _FINDER, loader_state=file)  # type: ignore[arg-type]
        if file is not None:
            spec.origin = str(self.file.parent / file)
            spec.has_location = True
        if file is None or file.endswith("/__init__.py"):
            spec.submodule_search_locations = [str(self.file.parent / stem)]
        return spec

    def _run(self, module: ModuleType, file: str) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        code = compile(self.sources[file], str(self.file.parent / file), "exec", dont_inherit=True)
        exec(code, vars(module))

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or not self._provides(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        found = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return found if fromlist else sys.modules[f"{self.package}.{top}"]

    def _provides(self, top: str) -> bool:
        """Return whether ``import top`` means a file here. A library of that name wins."""
        if top == "evalkit" or top in sys.stdlib_module_names:
            return False
        is_module = f"{top}.py" in self.sources or f"{top}/__init__.py" in self.sources
        if not is_module and not any(path.startswith(f"{top}/") for path in self.sources):
            return False
        libraries = [folder for folder in sys.path if is_library_file(f"{Path(folder) / top}")]
        return PathFinder.find_spec(top, libraries) is None


class _Finder:
    """Lets Python's import system find and run the modules of each ``UserCode``."""

    def __init__(self) -> None:
        self.packages: dict[str, UserCode] = {}
        self.is_isolating = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        code = code_of(name)
        return code._spec(name) if code else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        code = code_of(module.__name__)
        assert code and module.__spec__
        if module.__spec__.loader_state:
            code._run(module, module.__spec__.loader_state)


_FINDER = _Finder()


def code_of(module: str) -> UserCode | None:
    """Return the ``UserCode`` that a module belongs to, if any."""
    return _FINDER.packages.get(module.partition(".")[0])


def forget_all() -> None:
    """Remove every ``UserCode`` from ``sys.modules``."""
    for code in _FINDER.packages.values():
        code.forget()


@contextmanager
def isolated_imports() -> Iterator[None]:
    """Undo the block's changes to ``sys.path`` and its imports of local modules, when it ends.

    Otherwise one user's file could get a module of the same name that another had imported. Nested
    blocks leave this to the outermost.
    """
    if _FINDER.is_isolating:
        yield
        return
    path = list(sys.path)
    before = set(sys.modules)
    _FINDER.is_isolating = True
    try:
        yield
    finally:
        _FINDER.is_isolating = False
        added = [name for name in local_modules(sys.modules.keys() - before) if not code_of(name)]
        if added:  # only all of a package's modules show whether it has a compiled part
            for name in set(added).intersection(local_modules(list(sys.modules))):
                del sys.modules[name]
        sys.path[:] = path


def _possible_imports(file: PurePosixPath, source: bytes) -> Iterator[PurePosixPath]:
    """Yield each path within the folder that an import statement of this file could mean."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return  # running the file will report the error
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level = getattr(node, "level", 0)
        if level > len(file.parents):
            continue
        start = file.parents[level - 1] if level else PurePosixPath()
        for alias in node.names:
            place = start
            for part in filter(
                None, f"{getattr(node, 'module', '') or ''}.{alias.name}".split(".")
            ):
                place /= part
                yield place.with_name(f"{part}.py")
                yield place / "__init__.py"
