"""Tell installed libraries from the user's own files."""

import contextlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_INSTALLED = f"{os.sep}site-packages{os.sep}"  # in another environment too, as with Spack or Nix
# The standard library's archive is on every `sys.path`, so a search of that path opens it.
_ZIPPED = f"{os.sep}python{sys.version_info.major}{sys.version_info.minor}.zip"


def is_library_file(path: str) -> bool:
    """Return whether an absolute path belongs to Python, to an installed package, or to evalkit."""
    path = os.path.normcase(path)
    return path.startswith(_library_folders()) or _INSTALLED in path or path.endswith(_ZIPPED)


def is_library_module(name: str) -> bool:
    """Return whether an imported module is a library's. ``__main__`` counts as the user's."""
    if name.partition(".")[0] in sys.stdlib_module_names:
        return True
    return name != "__main__" and name in sys.modules and not local_modules([name])


def local_modules(names: Iterable[str]) -> list[str]:
    """Return the names of those imported modules that belong to no library.

    A package with a compiled part counts as a library wherever it lies, since it can neither be
    imported twice nor be sent to another process.
    """
    locations = {name: _location_of(name) for name in names}
    local = {
        name: location
        for name, location in locations.items()
        if location and not is_library_file(location)
    }
    compiled = {
        name.partition(".")[0]
        for name, location in local.items()
        if location.endswith((".so", ".pyd"))
    }
    return [name for name in local if name.partition(".")[0] not in compiled]


def _location_of(name: str) -> str | None:
    """Return a module's file, or a namespace package's folder, without triggering lazy imports."""
    contents = getattr(sys.modules.get(name), "__dict__", {})
    location = contents.get("__file__")
    if location is None and contents.get("__spec__") is not None:
        with contextlib.suppress(KeyError, TypeError):  # its parent has been removed
            location = next(iter(contents.get("__path__", ())), None)
    return location if isinstance(location, str) and Path(location).is_absolute() else None


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [
        sysconfig.get_path("stdlib"),
        str(Path(sys.base_prefix, "DLLs")),  # the standard library's compiled part on Windows
        # On Windows this list has the environment's root too, which may hold the user's project.
        *(folder for folder in site.getsitepackages() if folder.endswith("-packages")),
        site.getusersitepackages(),
        str(Path(__file__).parent.parent),
    ]
    return tuple(os.path.normcase(folder) + os.sep for folder in folders)
