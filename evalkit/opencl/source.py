"""Parsing OpenCL C into a syntax tree, with pcpp and pycparser."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcpp import Preprocessor
from pycparser import CParser, c_ast
from pycparser.c_parser import ParseError

from evalkit._support.errors import InputError, listing, unknown
from evalkit.opencl.c_types import BUILT_IN_TYPES

# pycparser parses only C. C's own qualifiers change no count, so they are removed from the source.
# Their keywords are then free to represent OpenCL's address spaces.
SPACES = {"volatile": "global", "const": "constant", "restrict": "local"}
_KERNEL = "_Noreturn"
_DROPPED = (*SPACES, "__restrict", "__restrict__", "__inline", "__inline__")
_KEYWORDS = {
    "kernel": _KERNEL,
    **{space: word for word, space in SPACES.items()},
    **dict.fromkeys(("private", "generic", "read_only", "write_only", "read_write"), ""),
}
_IN_PLAIN_C = {
    **dict.fromkeys(_DROPPED, ""),
    **_KEYWORDS,
    **{f"__{word}": meaning for word, meaning in _KEYWORDS.items()},
}
# What an OpenCL compiler defines.
_MACROS = (
    "__attribute__(x), __OPENCL_VERSION__ 120, __OPENCL_C_VERSION__ 120, CL_VERSION_1_0 100, "
    "CL_VERSION_1_1 110, CL_VERSION_1_2 120, CL_VERSION_2_0 200, cl_khr_fp64 1, "
    "CLK_LOCAL_MEM_FENCE 1, CLK_GLOBAL_MEM_FENCE 2, true 1, false 0, NULL 0, CHAR_BIT 8, "
    "UCHAR_MAX 255, SHRT_MAX 32767, USHRT_MAX 65535, INT_MAX 2147483647, INT_MIN (-2147483647-1), "
    "UINT_MAX 4294967295u, LONG_MAX 9223372036854775807L, FLT_MAX 3.402823e38f, "
    "FLT_MIN 1.175494e-38f, FLT_EPSILON 1.192093e-7f, DBL_MAX 1.797693e308, "
    "DBL_EPSILON 2.220446e-16, MAXFLOAT FLT_MAX, INFINITY (1.f/0.f), HUGE_VALF INFINITY, "
    "NAN (0.f/0.f), M_PI 3.14159265359, M_PI_F 3.14159265f, M_PI_2_F 1.57079633f, "
    "M_1_PI_F 0.31830989f, M_E 2.71828182846, M_E_F 2.71828183f, M_SQRT2_F 1.41421356f, "
    "M_SQRT1_2_F 0.70710678f, M_LN2_F 0.69314718f, M_LOG2E_F 1.44269504f"
)
_LONGEST_QUOTE = 40  # characters of the source, in a message


@dataclass(frozen=True)
class Source:
    """A program's text, its path, and its macros as ``NAME`` or ``NAME=VALUE``."""

    path: Path
    text: str
    defines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    """A parsed source.

    ``expanded`` is its text after preprocessing, and ``places`` says where each line came from.
    """

    source: Source
    expanded: str
    places: list[str]
    declarations: list[c_ast.Node]

    @property
    def kernels(self) -> list[str]:
        functions = [node.decl for node in self.declarations if isinstance(node, c_ast.FuncDef)]
        return [function.name for function in functions if _KERNEL in function.funcspec]

    def choose(self, name: str | None) -> str:
        """Check that the program has the named kernel. With no name, return its only kernel."""
        if name is None and len(self.kernels) > 1:
            raise InputError(
                f"{self.source.path}: has the kernels {listing(self.kernels)}. "
                "Choose one with --kernel."
            )
        if name is not None and name not in self.kernels:
            raise InputError(f"{self.source.path}: {unknown('kernel', name, self.kernels)}")
        return name or self.kernels[0]

    def place(self, node: c_ast.Node) -> str:
        """Return the file and line of a node, for a message."""
        if node.coord and 0 < node.coord.line < len(self.places):
            return self.places[node.coord.line - 1]
        return next((self.place(child) for child in node), str(self.source.path))


def read_source(path: Path, defines: Sequence[str] = ()) -> Source:
    for define in defines:
        if not re.fullmatch(r"[A-Za-z_]\w*(=\S*)?", define):
            raise InputError(f"-D {define}: write it as NAME or NAME=VALUE, without spaces.")
    try:
        return Source(path, path.read_text("utf-8-sig", errors="replace"), tuple(defines))
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read: {error.strerror}. Give a file of OpenCL C."
        ) from None


def parse(source: Source) -> Program:
    lines, places = _preprocess(source)
    expanded = "\n".join(lines)
    try:
        tree = _Parser().parse(f"typedef int {', '.join(BUILT_IN_TYPES)};{expanded}\n", "source")
    except _SyntaxError as error:
        at = min(error.line, len(lines)) - 1
        is_the_users = error.near.strip() and error.near not in (*SPACES, _KERNEL)
        shown = f' near "{error.near}"' if is_the_users else ""
        raise InputError(
            f"{places[at]}: cannot be read as OpenCL C{shown}. Check the syntax and types."
        ) from None
    program = Program(source, expanded, [*places, ""], tree.ext[len(BUILT_IN_TYPES) :])
    if not program.kernels:
        raise InputError(
            f"{source.path}: has no `__kernel` function. Give a file of OpenCL C that defines one."
        )
    return program


class _SyntaxError(Exception):
    def __init__(self, line: int, near: str) -> None:
        self.line = line
        self.near = near


class _Parser(CParser):
    """A parser that tracks the last line read, since some of pycparser's errors have no line."""

    def parse(self, text: str, filename: str = "", debug: bool = False) -> c_ast.FileAST:
        read = self.clex.token
        last_line = 1

        def token() -> Any:
            nonlocal last_line
            if found := read():
                last_line = found.lineno
            return found

        self.clex.token = token  # type: ignore[method-assign]
        try:
            return super().parse(text, filename)
        except (ParseError, RecursionError, AssertionError, AttributeError, ValueError) as error:
            line = re.match(r"source:(\d+)", str(error))
            near = str(error).partition("before: ")[2][:_LONGEST_QUOTE]
            raise _SyntaxError(int(line[1]) if line else last_line, near) from None


class _Preprocessor(Preprocessor):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self.main = source.path
        self.rewrite_paths.clear()
        self.add_path(str(source.path.parent))
        self.last_directive = str(source.path)
        for macro in _MACROS.split(", "):
            self.define(macro)
        for define in source.defines:
            self.define(define.replace("=", " ", 1) if "=" in define else f"{define} 1")

    def place(self, file: str, line: int) -> str:
        """Format a file and line. An included file's path starts as the user wrote the kernel's."""
        path = Path(file or self.main).resolve()
        folder = self.main.parent.resolve()
        if path.is_relative_to(folder):
            path = self.main.parent / path.relative_to(folder)
        return f"{path}, line {line}"

    def on_error(self, file: str, line: int, msg: str) -> None:
        raise InputError(f"{self.place(file, line)}: {msg}")

    def on_file_open(self, is_system_include: bool, includepath: str) -> io.StringIO:
        return io.StringIO(Path(includepath).read_text("utf-8-sig", errors="replace"))

    def on_include_not_found(
        self, is_malformed: bool, is_system_include: bool, curdir: str, includepath: str
    ) -> None:
        raise InputError(
            f'{self.last_directive}: cannot find "{includepath}". Put it beside the kernel.'
        )

    def on_directive_handle(
        self, directive: Any, toks: Any, ifpassthru: bool, precedingtoks: Any
    ) -> bool:
        self.last_directive = self.place(directive.source, directive.lineno)
        return True

    def on_directive_unknown(
        self, directive: Any, toks: Any, ifpassthru: bool, precedingtoks: Any
    ) -> bool:
        if directive.value not in ("pragma", "warning", "line"):
            rest = "".join(token.value for token in toks)
            self.on_error(directive.source, directive.lineno, f"#{directive.value} {rest}")
        return True


def _preprocess(source: Source) -> tuple[list[str], list[str]]:
    """Return the source as lines of plain C, and the file and line that each came from."""
    preprocessor = _Preprocessor(source)
    lines = [""]
    places = [str(source.path)]
    current = None
    try:
        preprocessor.parse(source.text, str(source.path))
        while token := preprocessor.token():
            if token.type in (*preprocessor.t_WS, *preprocessor.t_COMMENT):
                lines[-1] += " "
                continue
            if (token.source, token.lineno) != current:
                current = token.source, token.lineno
                lines.append("")
                places.append(preprocessor.place(*current))
            word = _IN_PLAIN_C.get(token.value, token.value)
            lines[-1] += f" {word} " if token.expanded_from else word
    except InputError:
        raise
    except Exception:  # pcpp has no error of its own for a malformed directive
        raise InputError(
            f"{preprocessor.last_directive}: cannot be preprocessed. Check the directives."
        ) from None
    return lines, places
