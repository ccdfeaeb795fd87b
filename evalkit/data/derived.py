"""Columns computed from others: thread counts, an operator's work, and the spec's ``derive``.

A formula is parsed and evaluated node by node, and is never executed as Python code.
"""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, under, unknown
from evalkit._support.frames import column
from evalkit.data.columns import KNOWN_ROLES, SPECIFICATIONS, TEXT, shape_roles, strictest
from evalkit.data.findings import Finding
from evalkit.hardware.peaks import precisions_of
from evalkit.operators.shapes import work_of
from evalkit.spec.schema import DataSpec, Role

MAX_LENGTH = 500  # characters, which also bounds how deep a formula can nest

_Evaluate = Callable[[pd.DataFrame], np.ndarray]

_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}
_UNARY_FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
}
_VARIADIC_FUNCTIONS: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum}
_QUOTED = re.compile(r"`([^`]+)`")


@dataclass(frozen=True)
class Formula:
    """A parsed formula, and the columns that it uses."""

    inputs: list[str]
    _evaluate: _Evaluate

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a formula, refusing anything but numbers, columns, arithmetic and some functions.

        A column whose name is not a plain word goes in backticks, as in pandas.
        """
        if len(text) > MAX_LENGTH:
            raise InputError(
                f"the formula has over {MAX_LENGTH} characters. Derive it in steps.", ()
            )
        parser = _Parser(text)
        try:
            evaluate = parser.compile(ast.parse(parser.plain_text, mode="eval").body)
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise parser.refusal() from None
        return cls(list(dict.fromkeys(parser.inputs)), evaluate)

    def of(self, frame: pd.DataFrame) -> pd.Series:
        """Evaluate the formula on each row. A result that is not finite is missing."""
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self._evaluate(frame), len(frame))
        return pd.Series(np.where(np.isfinite(values), values, np.nan), index=frame.index)


class _Parser:
    """Compiles a formula's syntax tree into nested functions of a table, and lists its inputs."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.inputs: list[str] = []
        self.quoted: dict[str, str] = {}
        self.plain_text = " ".join(_QUOTED.sub(self._placeholder, text).split())

    def _placeholder(self, match: re.Match[str]) -> str:
        """Replace a name in backticks by an identifier that Python's parser accepts."""
        name = f"_quoted_column_{len(self.quoted)}"
        self.quoted[name] = match[1]
        return f" {name} "

    def compile(self, node: ast.expr) -> _Evaluate:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                number = np.array(float(value))
                return lambda frame: number
            case ast.Name(id=name):
                column = self.quoted.get(name, name)
                self.inputs.append(column)
                return lambda frame: frame[column].to_numpy(float)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return self._unary(_OPERATORS[type(op)], operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return self._reduction(_OPERATORS[type(op)], [left, right])
            case ast.Call(func=ast.Name(id=name), args=[operand], keywords=[]) if (
                name in _UNARY_FUNCTIONS
            ):
                return self._unary(_UNARY_FUNCTIONS[name], operand)
            case ast.Call(func=ast.Name(id=name), args=[_, _, *_] as operands, keywords=[]) if (
                name in _VARIADIC_FUNCTIONS
            ):
                return self._reduction(_VARIADIC_FUNCTIONS[name], operands)
        raise self.refusal()

    def _unary(self, function: np.ufunc, operand: ast.expr) -> _Evaluate:
        inner = self.compile(operand)
        return lambda frame: function(inner(frame))

    def _reduction(self, function: np.ufunc, operands: list[ast.expr]) -> _Evaluate:
        parts = [self.compile(operand) for operand in operands]
        return lambda frame: reduce(function, [part(frame) for part in parts])

    def refusal(self) -> InputError:
        functions = listing([*_UNARY_FUNCTIONS, *_VARIADIC_FUNCTIONS])
        return InputError(
            f'"{self.text}" is not arithmetic. Use columns, numbers, brackets, + - * / // % and ** '
            f"for a power, and {functions}. Put a name that has spaces or signs in `backticks`.",
            (),
        )


def parse_formulas(spec: DataSpec) -> dict[str, Formula]:
    """Parse the formulas of the spec's ``derive``, in order."""
    formulas = {}
    for name, text in spec.derive.items():
        with under("derive", name):
            if name in (*TEXT, *SPECIFICATIONS, "time_s"):
                raise InputError(f"`{name}` cannot be derived. Give the column another name.", ())
            formulas[name] = Formula.parse(text)
    return formulas


def inputs_of(formulas: dict[str, Formula]) -> list[str]:
    """Return the columns that these formulas need from the table or the catalogue."""
    used = (name for formula in formulas.values() for name in formula.inputs)
    return [name for name in dict.fromkeys(used) if name not in formulas]


def with_implied(frame: pd.DataFrame, roles: dict[str, Role]) -> pd.DataFrame:
    """Fill in ``threads`` from the launch, and ``flops`` and ``bytes`` from an operator's shape.

    The roles of these columns are added to ``roles``.
    """
    if "threads_per_block" in frame and "blocks" in frame and "threads" not in frame:
        frame = frame.assign(threads=frame["threads_per_block"] * frame["blocks"])
        roles["threads"] = strictest([roles["threads_per_block"], roles["blocks"]])
    if "operator" not in frame:
        return frame
    missing = [name for name in ("flops", "bytes") if column(frame, name).isna().any()]
    if not missing:
        return frame
    dimensions = list(shape_roles(frame.columns))
    for name in dimensions:
        if not pd.api.types.is_numeric_dtype(frame[name]) or (frame[name] < 0).any():
            raise InputError(
                f"`{name}` is a dimension of an operator, so it must be a number of zero or more "
                "on every row. Correct it or blank it.",
                ("source",),
            )
    work = work_of(frame.assign(precision=precisions_of(frame)))
    for name in missing:
        frame = frame.assign(**{name: column(frame, name).fillna(work[name])})
        roles[name] = strictest(roles.get(source, "static") for source in (name, *dimensions))
    return frame


def derived_roles(
    frame: pd.DataFrame, roles: dict[str, Role], formulas: dict[str, Formula], spec: DataSpec
) -> dict[str, Role]:
    """Return each derived column's role: the strictest of its own and its inputs'."""
    derived: dict[str, Role] = {}
    for name, formula in formulas.items():
        with under("derive", name):
            if name in frame and frame[name].notna().any():
                raise InputError(f"the table has `{name}` already. Give it another name.", ())
            for source in formula.inputs:
                if source not in derived:
                    _check_input(frame, roles, source)
        known = roles | derived
        own = [KNOWN_ROLES.get(name, "static"), spec.roles.get(name, "static")]
        derived[name] = strictest([*own, *(known[source] for source in formula.inputs)])
    return derived


def with_derived(frame: pd.DataFrame, formulas: dict[str, Formula]) -> pd.DataFrame:
    """Add each formula's column. It is missing wherever one of its inputs is."""
    for name, formula in formulas.items():
        inputs = frame.reindex(columns=formula.inputs)
        frame = frame.assign(**{name: formula.of(inputs)})
    return frame


def derived_findings(
    frame: pd.DataFrame, formulas: dict[str, Formula], roles: dict[str, Role]
) -> list[Finding]:
    """Report the derived columns that are ``timing``, and those that are not always finite."""
    findings = []
    for name, formula in formulas.items():
        if roles[name] == "timing":
            wording = (
                "`{column}` is `timing`, as a derived column is if any input is. No model sees it."
            )
            findings.append(Finding.of("derived-timing", wording, column=name))
        undefined = frame[name].isna() & frame[formula.inputs].notna().all(axis=1)
        if undefined.any():
            wording = (
                "`{column}` is not a finite number on {rows:,} rows, as after a division by zero, "
                "and is missing there."
            )
            findings.append(
                Finding.of("derived-gaps", wording, "warning", column=name, rows=undefined.sum())
            )
    return findings


def _check_input(frame: pd.DataFrame, roles: dict[str, Role], name: str) -> None:
    if name not in frame:
        raise InputError(unknown("column", name, frame.columns), ())
    if not pd.api.types.is_numeric_dtype(frame[name]):
        raise InputError(f"`{name}` is text, so a formula cannot use it.", ())
    if name not in roles:
        raise InputError(
            f"`{name}` has no role to pass on. Give it one, such as `roles: {{{name}: static}}`.",
            (),
        )
