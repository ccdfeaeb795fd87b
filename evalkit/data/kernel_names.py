"""Readable kernel names that are the same however a profiler spells or mangles the C++ symbol."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import itanium_demangler

CUT_MARK = "…"  # ends a name that was cut short to fit a printed table

_LONGEST_NAME = 100
_TAG_DIGITS = 6
_LONGEST_SYMBOL = 200_000  # the rest of a longer one is ignored, to bound the work on it
_LONGEST_MANGLED = 2000  # the demangler is recursive, and slow past this
_LONGEST_SUFFIX = 60
_PARENTHESES = "\0"  # stands for a pair of parentheses and all that they hold

_SUFFIX = re.compile(r"(?: \[\d+\]| ?\[clone [^\]]*\]| \(\.kd\)|\.kd)$")
# ncu writes `unnamed>::` for nsys's `<unnamed>::`, so a `<` straight after a name opens a template.
_UNNAMED_SCOPE = re.compile(r"(?:\(anonymous namespace\)|(?:(?<!\w)<)?unnamed>|_GLOBAL__N_\w+)::")
_ABI_TAG = re.compile(r"\[(?:abi:|v\d+,)[^\]]*\]")
_LIBRARY_SCOPES = re.compile(r"^(?:at::|native::)+|\b(?:THRUST|CUB|ROCPRIM)_\w+_NS::")
_IDENTIFIER = re.compile(r"[A-Za-z_][\w:$]*")


def _lambda_number(found: re.Match[str]) -> str:
    """Number a lambda as GCC does. LLVM's ``'lambda'`` and ``'lambda0'`` are GCC's #1 and #2."""
    return f"#{int(found[1]) + 2}" if found[1] else "#1"


# Substitutions, applied in order, that give every tool's template arguments one spelling.
_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"::operator ?\0\0(?: const)?", ""),
    (r"::[\[{]lambda\0 ?(#\d+)[\]}]", r"\1"),
    (r"::'lambda(\d{0,6})'\0", _lambda_number),
    (r"\b\w+::", ""),
    (r"\0", ""),  # casts, such as nsys's (int)4
    (r"(?<=[<,]) ?[a-zA-Z_][\w ]{0,80}=(?=-?\d)", ""),  # nvprof's int=4
    (r"\b(\d+)(?:ull|ul|ll|u|l)\b", r"\1"),
    (r"\btrue\b", "1"),
    (r"\bfalse\b", "0"),
    (r"\bconst\b|\bvoid (?=\w)", ""),
    (r"\s+", " "),
    (r" ?([<>,*&]) ?", r"\1"),
    (r",", ", "),
]


class _Declaration(NamedTuple):
    """A parsed symbol, without its return type and parameters."""

    function: str  # with its scopes
    template_arguments: str  # with their angle brackets, or empty
    is_cut: bool  # whether the symbol lacks the last of those arguments


def without_suffix(symbol: str) -> str:
    """Remove nvprof's launch number or AMD's ``.kd`` from the end of a symbol.

    >>> without_suffix("scale(float*) [clone .kd]")
    'scale(float*)'
    """
    if not symbol.isascii():
        symbol = unicodedata.normalize("NFC", symbol).replace("\u00a0", " ")
    while symbol.endswith(("]", ".kd", ".kd)")):
        suffix = _SUFFIX.search(symbol, max(0, len(symbol) - _LONGEST_SUFFIX))
        if suffix is None:
            break
        symbol = symbol[: suffix.start()]
    return symbol


def readable_name(symbol: str) -> str:
    """Reduce a symbol to its function and template arguments.

    Text that is not a C++ declaration is left as it is. A long name is cut, and ends in a tag.

    >>> readable_name("void tiled::gemm<(int)4, float>(T2 *)")
    'tiled::gemm<4, float>'
    """
    declaration = _parse(symbol)
    if declaration is None:
        return shortened(symbol) or "unnamed kernel"
    function = _LIBRARY_SCOPES.sub("", declaration.function) or declaration.function
    arguments = declaration.template_arguments
    if declaration.is_cut:
        arguments = _before_cut(declaration) + CUT_MARK + ">"
    return shortened(function + arguments)


def abbreviates(short: str, full: str, *, drops_scopes: bool) -> bool:
    """Return whether ``short`` could be a profiler's shortened form of the symbol ``full``.

    It may be the function alone, or be cut short. With ``drops_scopes`` it may lack namespaces.

    >>> abbreviates("void gemm<4>(T1 *)", "void tiled::gemm<(int)4>(T1 *)", drops_scopes=True)
    True
    >>> abbreviates("void tiled::gemm<(int)4, flo…", "tiled::gemm<8, float>", drops_scopes=False)
    False
    """
    if short == function_name(full):
        return True
    brief = _parse(short)
    whole = _parse(full)
    if brief is None or whole is None or whole.is_cut:
        return False
    *own_scopes, own_function = brief.function.split("::")
    *scopes, function = whole.function.split("::")
    scopes_fit = set(own_scopes) <= set(scopes) if drops_scopes else own_scopes == scopes
    if drops_scopes and brief.is_cut:  # here it is `full` that may lack the namespaces
        scopes_fit = scopes_fit or set(scopes) <= set(own_scopes)
    if own_function != function or not scopes_fit:
        return False
    if not brief.is_cut:
        return brief.template_arguments == whole.template_arguments
    return whole.template_arguments.startswith(_before_cut(brief))


def function_name(symbol: str) -> str:
    """Extract the bare function name, which is all that some tools print, from any symbol.

    >>> function_name("_ZN3app3addEPf")
    'add'
    >>> function_name("void (anonymous namespace)::add<float>(float*)")
    'add'
    """
    declaration = _parse(symbol)
    function = symbol if declaration is None else declaration.function
    if function.startswith("_Z"):
        return _last_mangled_identifier(function)
    return function.partition("<")[0].rpartition("::")[2] or symbol


def tagged(name: str, symbol: str) -> str:
    """Append a short hash of ``symbol`` to ``name``, to tell it from others of that name."""
    digest = hashlib.sha256(symbol.encode(errors="replace")).hexdigest()
    return f"{name} ~{digest[:_TAG_DIGITS]}"


def shortened(name: str) -> str:
    """Cut a name of over 100 characters, and end it in a tag that keeps it unique."""
    if len(name) <= _LONGEST_NAME:
        return name
    room = _LONGEST_NAME - len("... ~") - _TAG_DIGITS
    return tagged(name[:room].rstrip() + "...", name)


def _parse(symbol: str) -> _Declaration | None:
    """Parse a C++ symbol, and normalise its template arguments. Return None for other text."""
    text = _demangled(symbol[:_LONGEST_SYMBOL]).replace(_PARENTHESES, "")
    text = _UNNAMED_SCOPE.sub("", _ABI_TAG.sub("", text))
    is_cut = False
    if text.endswith(CUT_MARK):
        text, is_cut = _closed(text)
    text = re.sub(r"\(instance (\d+)\)", r"#\1", text)
    text = _collapse_parentheses(text).removesuffix(_PARENTHESES)
    start = _start_of_template_arguments(text)
    return_type, _, function = text[:start].rpartition(" ")
    is_prose = return_type and "void" not in return_type and "::" not in return_type
    if is_prose or not _IDENTIFIER.fullmatch(function):
        return None
    arguments = text[start:]
    for pattern, replacement in _RESPELLINGS:
        arguments = re.sub(pattern, replacement, arguments)
    return _Declaration(function, arguments, is_cut)


def _before_cut(declaration: _Declaration) -> str:
    """Return the template arguments that a cut symbol has kept, such as ``<4, float, ``."""
    opening = declaration.template_arguments.removesuffix(">")
    return opening if opening == "<" else f"{opening}, "


def _closed(text: str) -> tuple[str, bool]:
    """End a cut symbol at its last whole template argument. Also return whether it lost any."""
    angles = 0
    parentheses = 0
    whole = text
    for mark in re.finditer("[<>(),]", text):
        if mark[0] == "(" and not angles:
            return text[: mark.start()], False  # only parameters were lost
        parentheses += {"(": 1, ")": -1}.get(mark[0], 0)
        if parentheses:
            continue
        angles += {"<": 1, ">": -1}.get(mark[0], 0)
        if angles == 1 and mark[0] in "<,":
            whole = text[: mark.end()].removesuffix(",") + ">"
    return whole, True


def _demangled(symbol: str) -> str:
    if not symbol.startswith("_Z") or len(symbol) > _LONGEST_MANGLED:
        return symbol
    try:
        return str(itanium_demangler.parse(symbol) or symbol)
    except Exception:
        # It covers only part of the ABI, and the mangled name still identifies the kernel.
        return symbol


def _last_mangled_identifier(symbol: str) -> str:
    """Extract the function's name from a symbol that the demangler cannot parse.

    In a mangled symbol, each name is preceded by its length.
    """
    nested = symbol.startswith("_ZN")
    rest = symbol.removeprefix("_ZN" if nested else "_Z")
    name = symbol
    while length := re.match(r"L?(\d{1,6})", rest):
        end = length.end() + int(length[1])
        name = rest[length.end() : end]
        rest = rest[end:] if nested else ""
    return name


def _collapse_parentheses(text: str) -> str:
    """Replace each outermost pair of parentheses with a marker. Return "" if unbalanced."""
    kept = []
    depth = 0
    for part in re.split(r"([()])", text):
        if part == "(":
            depth += 1
        elif part == ")":
            depth -= 1
            if depth < 0:
                return ""
            if depth == 0:
                kept.append(_PARENTHESES)
        elif depth == 0:
            kept.append(part)
    return "" if depth else "".join(kept)


def _start_of_template_arguments(text: str) -> int:
    """Find the ``<`` that matches the text's final ``>``, or return its length if it has none."""
    if text.endswith(">"):
        depth = 0
        for bracket in reversed(list(re.finditer("[<>]", text))):
            depth += 1 if bracket[0] == ">" else -1
            if depth == 0:
                return bracket.start()
    return len(text)
