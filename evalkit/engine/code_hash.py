"""Hash a model's entry for the cache, and decide whether its fits can be cached at all.

``file_reads`` records each file that a fit opens through Python. It cannot see a compiled library
open one, nor a file that the model looked for and did not find. So a user's code is scanned for
anything of that kind, and in doubt its fits are not cached.
"""

import ast
import dis
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from evalkit._support.errors import InputError, describe
from evalkit._support.fingerprint import digest
from evalkit._support.libraries import is_library_module
from evalkit._support.pickling import pickled
from evalkit._support.user_code import UserCode, code_of
from evalkit.models.base import Model, files_of
from evalkit.models.entry import ModelEntry, class_of
from evalkit.protocols.views import Context
from evalkit.spec.schema import ModelSpec

# The keys of an entry that change no prediction. A `base` is hashed as an entry of its own.
_UNHASHED_KEYS = ("name", "timeout", "base")

# These libraries open files through Python, except in the functions of `_UNTRACKED_NAMES`.
_TRACKED_LIBRARIES = {
    *("evalkit", "numpy", "pandas", "scipy", "sklearn", "xgboost", "yaml"),
    "cloudpickle",  # the pickle of any class from a notebook names it
}
_UNTRACKED_MODULES = {"concurrent", "ctypes", "dbm", "glob", "multiprocessing", "shelve"}
_UNTRACKED_NAMES = {
    # compiled readers
    *("read_parquet", "read_feather", "read_orc", "read_hdf", "read_iceberg", "HDFStore"),
    *("load_model", "DMatrix", "Booster", "xgb_model", "mmread", "ctypeslib"),
    # ways to look for files
    *("exists", "lexists", "is_file", "isfile", "is_dir", "isdir", "stat", "getsize", "getmtime"),
    *("glob", "rglob", "iterdir", "listdir", "scandir", "walk"),
    # ways to run code that the scan cannot read
    *("exec", "__import__", "import_module", "spec_from_file_location", "run_path"),
}


def with_code_hash(entry: ModelEntry) -> ModelEntry:
    """Return the entry with its ``code_hash``, and the other fields for workers and the cache.

    It is pickled now, so every fold gets this version even if the user edits it during the run.
    Raises ``InputError`` if it holds something that cannot be sent to another process.
    """
    parts = entry.with_bases()
    scans = [_CodeScan() for _ in parts]
    try:
        descriptions = list(map(_describe, parts, scans))
        content = pickle.dumps(entry) if has_only_built_in_code(entry) else pickled(entry)
    except Exception as error:
        raise InputError(
            f"{entry.name} cannot be sent to a worker: {describe(error)}. "
            "Make that value inside `fit`, and not in the model or a variable that it uses.",
            (),
        ) from None

    declared = _declared_files(entry)
    in_params = [path for part in parts for path in _files_in_params(part)]
    files = tuple(sorted({str(path.absolute()) for path in [*(declared or []), *in_params]}))
    reasons = [
        _uncached_reason(part, scan)
        for part, scan in zip(parts, scans, strict=True)
        if not _declares_files(part)
    ]
    if declared is None:
        reasons.append("cannot say what it reads")
    return replace(
        entry,
        code_hash=digest(descriptions, files, [scan.environment() for scan in scans]),
        files=files,
        declares_files=all(map(_declares_files, parts)),
        uncached_reason=next(filter(None, reasons), ""),
        pickled=content,
    )


def has_only_built_in_code(entry: ModelEntry) -> bool:
    """Return whether an entry and its bases run no code of the user's."""
    return all(map(_is_built_in, entry.with_bases()))


def _is_built_in(entry: ModelEntry) -> bool:
    """Return whether the model and its score are evalkit's, with numbers and text for settings."""
    return (
        entry.is_built_in
        and all(map(_is_scalar, _leaves([entry.spec.params, entry.spec.tune])))
        and (entry.objective is None or entry.objective.is_built_in)
    )


def _is_scalar(value: Any) -> bool:
    return value is None or type(value) in (str, int, float, bool)


def _leaves(value: Any) -> Iterator[Any]:
    """Yield the values inside nested dicts, lists and tuples."""
    if type(value) not in (dict, list, tuple):
        yield value
        return
    for item in value.values() if isinstance(value, dict) else value:
        yield from _leaves(item)


def _describe(entry: ModelEntry, scan: "_CodeScan") -> list[Any]:
    """Return all that tells this entry from another, as JSON, and add its code to ``scan``."""

    def as_json(value: Any) -> Any:
        if _is_scalar(value):
            return value
        if type(value) is dict:
            return {"dict": [[as_json(key), as_json(item)] for key, item in value.items()]}
        if type(value) in (list, tuple):
            return {type(value).__name__: list(map(as_json, value))}
        return {"pickle": hashlib.sha256(pickled(value, scan.add_object)).hexdigest()}

    keys = [key for key in ModelSpec.model_fields if key not in _UNHASHED_KEYS]
    settings = {key: getattr(entry.spec, key) for key in keys}
    settings["params"] = dict(sorted(entry.spec.params.items()))
    if entry.code:
        scan.add_files(entry.code)
    objective = entry.objective
    return [
        as_json({key: value for key, value in settings.items() if key == "model" or value}),
        entry.code.package if entry.code else None,
        objective.name if objective and objective.is_built_in else as_json(objective),
    ]


def _declared_files(entry: ModelEntry) -> list[Path] | None:
    try:
        files = files_of([entry.build(Context())])
        return None if files is None else list(map(Path, files))
    except Exception as error:
        raise InputError(f"{entry.name} cannot list its files: {describe(error)}.", ()) from None


def _files_in_params(entry: ModelEntry) -> Iterator[Path]:
    """Yield each file that a parameter names, from the spec's folder or the current one."""
    for value in _leaves(entry.spec.params):
        if isinstance(value, str | PurePath):
            # Unlike `Path.is_file`, this does not raise on a text that is too long to be a name.
            yield from filter(os.path.isfile, (entry.folder / value, Path(value)))


def _declares_files(entry: ModelEntry) -> bool:
    """Return whether the model lists what it reads, in its own ``paths`` or ``files``."""
    if entry.is_built_in:
        return _is_built_in(entry)
    model_class = class_of(entry.found())
    attributes = ("paths", "files") if issubclass(model_class, Model) else ("files",)
    users = [base for base in model_class.__mro__ if not base.__module__.startswith("evalkit.")]
    return any(name in vars(base) for base in users for name in attributes)


def _uncached_reason(entry: ModelEntry, scan: "_CodeScan") -> str:
    """Return why a model that declares no files might read one unseen, or an empty text."""
    found = entry.found()
    module = class_of(found).__module__
    package = module.partition(".")[0]
    is_library = is_library_module(module)
    is_imported = is_library or isinstance(entry.spec.model, str)
    if is_library and not entry.takes_the_table(found):
        scan.trusted_modules.add(package)  # a regressor reads only what its `params` name
    elif package != "evalkit" and not entry.code and is_imported:
        scan.add_package(package)
    untracked = scan.untracked()
    return f"uses `{untracked[0]}`" if untracked else ""


class _CodeScan:
    """Collects the modules, names and string literals that a user's code mentions."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.names: set[str] = set()
        self.literals: set[str] = set()
        self.trusted_modules: set[str] = set()  # mostly those whose own source was scanned

    def untracked(self) -> list[str]:
        """Return the modules and names through which the code could read a file unseen."""
        known = sys.stdlib_module_names | _TRACKED_LIBRARIES | self.trusted_modules
        tracked = known - _UNTRACKED_MODULES
        return sorted(self.modules - tracked) + sorted(self.names & _UNTRACKED_NAMES)

    def environment(self) -> dict[str, str]:
        """Return the environment variables that the code names, with their values."""
        return {name: os.environ[name] for name in sorted(self.literals.intersection(os.environ))}

    def add_files(self, code: UserCode) -> None:
        """Scan a user's file and the local files that it imports."""
        for name, source in code.sources.items():
            self.trusted_modules.add(name.partition("/")[0].removesuffix(".py"))
            self._add_source(source)

    def add_package(self, package: str) -> None:
        """Scan an imported package, such as a plug-in. A compiled one counts as untracked."""
        file = Path(getattr(sys.modules.get(package), "__file__", None) or "")
        if file.suffix != ".py":
            self.trusted_modules.discard(package)
            self.modules.add(package)
            return
        self.trusted_modules.add(package)
        for source in file.parent.rglob("*.py") if file.name == "__init__.py" else [file]:
            self._add_source(source.read_bytes())

    def add_object(self, item: Any) -> None:
        """Scan one of the objects in a pickle."""
        if isinstance(item, ModuleType):
            module = item.__name__
        elif isinstance(item, type) or callable(item):
            module = str(getattr(item, "__module__", None) or "builtins")
        else:
            return
        if code := code_of(module):
            self.add_files(code)
        elif is_library_module(module):
            self.modules.add(module.partition(".")[0])
            self.names.add(str(getattr(item, "__name__", "")))
        elif isinstance(item, FunctionType):
            self._add_bytecode(item.__code__)

    def _add_source(self, source: bytes) -> None:
        """Scan a module, except for its ``if __name__ == "__main__"`` block."""
        try:
            tree = ast.parse(source)
            tree.body = [statement for statement in tree.body if not _is_main_guard(statement)]
            self._add_bytecode(compile(tree, "", "exec", dont_inherit=True))
        except (SyntaxError, ValueError):
            return  # it cannot be run either

    def _add_bytecode(self, code: CodeType) -> None:
        self.names.update(code.co_names)
        self.modules.update(_absolute_imports(code))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._add_bytecode(constant)
            elif isinstance(constant, str):
                self.literals.add(constant)
            elif isinstance(constant, tuple):  # such as the keywords of a call
                self.names.update(name for name in constant if name == "xgb_model")


def _absolute_imports(code: CodeType) -> Iterator[str]:
    """Yield the top-level module of each absolute import in this bytecode."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname == "IMPORT_NAME" and steps[position - 2].argval == 0:  # the import's level
            yield step.argval.partition(".")[0]


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"
