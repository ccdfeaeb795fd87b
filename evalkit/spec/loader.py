"""Read and validate a spec from a YAML file, a shipped spec's name or a mapping.

The line of every key is kept, so that an error anywhere in evalkit can point into the file.
"""

import os
import re
import typing
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from evalkit._support.charset import NAMES, UTF_8, encoding_of
from evalkit._support.errors import InputError, Key, unknown
from evalkit._support.events import listener
from evalkit.spec.schema import Spec

SpecLike = str | os.PathLike[str] | Mapping[str, Any]

_PACKAGE = Path(__file__).parent.parent
_EXAMPLES = {
    "protocols": "`protocols: [leave-one-gpu-out]`",
    "split": "`split: leave-one-gpu-out`",
    "model": "`model: xgboost`",
    "source": "`source: timings.csv`",
}


@dataclass(frozen=True)
class Origin:
    """Where a spec came from: its label in messages, its folder, and the line of each key."""

    label: str
    folder: Path
    lines: dict[Key, int] = field(default_factory=dict)

    def place(self, key: Key) -> str:
        """Describe where a key is, as in ``spec.yaml, line 7``."""
        if not self.lines:
            return f"{self.label}, at {'.'.join(map(str, key))}" if key else self.label
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.label}, line {self.lines[key]}" if key else self.label

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Prefix the file and line to any ``InputError`` of the block that carries a key."""
        try:
            yield
        except InputError as error:
            if error.key is None:
                raise
            raise InputError(f"{self.place(error.key)}: {error}") from None


def read_spec(source: SpecLike) -> tuple[Spec, Origin]:
    """Validate a spec given as a file, the name of a shipped one, or a mapping."""
    if isinstance(source, Mapping):
        content = dict(source)
        origin = Origin("the spec", Path())
        name = "experiment"
    else:
        path = _find_file(os.fspath(source))
        content, lines = read_document(path)
        origin = Origin(str(path), path.parent, lines)
        name = path.stem
    if not isinstance(content, dict):
        raise InputError(
            f"{origin.label}: not a spec, which has the keys `data`, `protocols` and `models`. "
            "`evalkit init` writes one to start from."
        )
    return validated({"name": name, **content}, origin), origin


def validated(content: Mapping[str, Any], origin: Origin) -> Spec:
    """Validate a mapping as a spec. An error names its place in ``origin``."""
    with origin.locating():
        try:
            return Spec.model_validate(content)
        except ValidationError as error:
            raise _validation_error(error) from None


def _find_file(source: str) -> Path:
    path = Path(source)
    shipped = shipped_specs()
    if path.is_file():
        return path
    if source in shipped:
        return shipped[source]
    if path.is_dir():
        raise InputError(
            f"{path}: is a folder. Give a spec file, or a name from `evalkit list specs`."
        )
    if path.suffix or len(path.parts) > 1:
        raise InputError(
            f"{path}: no such file. Check the path, or give a name from `evalkit list specs`."
        )
    raise InputError(
        unknown("spec", source, shipped, "Give a file, or a name from `evalkit list specs`.")
    )


def _validation_error(error: ValidationError) -> InputError:
    # A misspelt key also makes the right one missing. Report the misspelling.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = problem["loc"]
    name = next((part for part in reversed(key) if isinstance(part, str)), "spec")
    if problem["type"] == "extra_forbidden":
        return InputError(unknown("key", key[-1], _keys_at(key[:-1])), key)
    if problem["type"] == "missing":
        example = f", such as {_EXAMPLES[name]}" if name in _EXAMPLES else ""
        return InputError(f"`{name}` is missing. Add it{example}.", key)
    if problem["type"] in ("too_short", "string_too_short") or problem["input"] is None:
        return InputError(f"`{name}` is empty. Give it a value, or remove it.", key)
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    cause = cause.replace("a valid dictionary", "a mapping of keys to values")
    return InputError(f"`{name}` cannot be {str(problem['input'])[:80]!r}: {cause}.", key)


def _keys_at(key: Key) -> list[str]:
    """Return the keys that are allowed in the section at this path."""
    section: type[BaseModel] = Spec
    for part in key:
        if isinstance(part, str) and part in section.model_fields:
            section = _section_in(section.model_fields[part].annotation) or section
    return [info.alias or name for name, info in section.model_fields.items()]


def _section_in(annotation: Any) -> type[BaseModel] | None:
    """Find the section class inside a field's type, such as ``list[ModelSpec] | None``."""
    if (
        isinstance(annotation, type)
        and not typing.get_args(annotation)
        and issubclass(annotation, BaseModel)
    ):
        return annotation
    return next(filter(None, map(_section_in, typing.get_args(annotation))), None)


def shipped_specs() -> dict[str, Path]:
    """Return the files of the specs that come with evalkit, by name.

    They are in ``experiments/`` in a checkout, and in ``evalkit/_experiments/`` in a wheel.
    """
    packaged = _PACKAGE / "_experiments"
    folder = packaged if packaged.is_dir() else _PACKAGE.parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


# YAML

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000  # once aliases are expanded
# Brackets in comments and quoted text are counted too, so this is well above MAX_DEPTH.
_MAX_OPEN_BRACKETS = 8 * MAX_DEPTH
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. A spec needs about six."

# Values under these keys are names, so ``001`` and ``1.10`` must stay text and not become numbers.
_NAMING_KEYS = frozenset(
    {"name", "description", "compare_to", "folds", "group", "features"}
    | {"source", "sheet", "where", "require", "columns", "wide", "roles", "trust"}
    | {"gpu", "gpu_names", "gpu_of_file"}
)
_PARAMETER_KEYS = frozenset({"params", "tune", "sweep"})  # never names, whatever key they hold
_TAG = "tag:yaml.org,2002:"
_USUAL_NUMBER = re.compile(r"0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d*[1-9]")


def read_document(path: Path) -> tuple[Any, dict[Key, int]]:
    """Parse a YAML file. Returns its content, and the line on which each key starts."""
    text = _without_paste_artefacts(_read_text(path))
    if _most_open_brackets(text) > _MAX_OPEN_BRACKETS:  # the parser is slow on deep nesting
        raise InputError(f"{path}: {_TOO_DEEP}")
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        if root is None:
            return None, {}
        visitor = _NodeVisitor(path)
        visitor.visit(root, ())
        return yaml.constructor.construct_document(root), visitor.lines
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(_syntax_message(error, path, text)) from None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise InputError(
            f"{path}: larger than {MAX_BYTES // 1024} KiB, so not a spec. Is it the data?"
        )
    encoding = encoding_of(raw)
    if encoding != UTF_8:
        listener().say(f"{path} is not UTF-8, and was read as {NAMES[encoding]}.")
    return raw.decode(encoding, "replace").removeprefix("\ufeff")


def _without_paste_artefacts(text: str) -> str:
    """Remove what copying from a web page adds: no-break spaces and a code fence."""
    text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")
    return re.sub(r"\A(\s*)```\w*|^```(?=\s*\Z)", r"\1", text, flags=re.MULTILINE)


def _most_open_brackets(text: str) -> int:
    changes = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", text))
    return max(accumulate(changes), default=0)


class _NodeVisitor:
    """Walks a YAML document once, to record lines, enforce the limits and keep names as text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Key, int] = {}
        self.values = 0

    def visit(self, node: Node, key: Key) -> None:
        line = self.lines.setdefault(key, node.start_mark.line + 1)
        self.values += 1
        if len(key) > MAX_DEPTH:
            raise InputError(f"{self.path}, line {line}: {_TOO_DEEP}")
        if self.values > MAX_VALUES:
            raise InputError(
                f"{self.path}, line {line}: aliases expand to more than {MAX_VALUES:,} values. "
                "Use fewer."
            )
        if isinstance(node, MappingNode):
            for name, value in node.value:
                inner = (*key, name.value if isinstance(name.value, str) else "?")
                self.lines[inner] = name.start_mark.line + 1
                self.visit(name, inner)
                self.visit(value, inner)
        elif isinstance(node, SequenceNode):
            for index, value in enumerate(node.value):
                self.visit(value, (*key, index))
        elif isinstance(node, ScalarNode) and _holds_names(key) and _would_lose_its_spelling(node):
            node.tag = f"{_TAG}str"


def _holds_names(key: Key) -> bool:
    return not _NAMING_KEYS.isdisjoint(key) and _PARAMETER_KEYS.isdisjoint(key)


def _would_lose_its_spelling(node: ScalarNode) -> bool:
    kind = str(node.tag).removeprefix(_TAG)
    return kind in ("int", "float", "timestamp") and not _USUAL_NUMBER.fullmatch(node.value)


def _syntax_message(error: Exception, path: Path, text: str) -> str:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
    if mark is None:
        return f"{path}: not valid YAML: {problem}."
    line = "".join(text.splitlines()[mark.line : mark.line + 1])
    if isinstance(error, DuplicateKeyError):
        problem = problem.partition(" with value")[0]  # the parser goes on to quote both values
        fix = "Keep one of the two."
    elif "\t" in line:
        problem = "the line has a tab"
        fix = "Indent with spaces."
    else:
        fix = (
            "Check the indentation and brackets here and just above, and quote text that holds "
            "`:` or `#`."
        )
    return f"{path}, line {mark.line + 1}: not valid YAML: {problem}. {fix}"
