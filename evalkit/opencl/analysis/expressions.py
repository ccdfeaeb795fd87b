"""Interpreting C's types, constants and expressions."""

import ast
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pycparser import c_ast

from evalkit._support.errors import InputError
from evalkit.opencl import c_types
from evalkit.opencl.analysis.operators import BINARY, UNARY, Operation
from evalkit.opencl.analysis.state import State
from evalkit.opencl.analysis.values import DATA, Memory, Value, unknown_reason
from evalkit.opencl.analysis.work_items import WorkItems
from evalkit.opencl.c_types import (
    FLOAT,
    INT,
    LONG,
    NUMBERS,
    SIZE,
    Array,
    CType,
    Number,
    Pointer,
    is_scalar,
)
from evalkit.opencl.launch import KernelLaunch
from evalkit.opencl.source import Program

_BY_KIND = ("add", "sub", "mul", "div")  # counted apart for floats and for integers
_INT_LIMIT = 2**31


class Expressions(State):
    """The layer for expressions. ``steps`` counts those evaluated, ``branches`` the conditions."""

    def __init__(self, program: Program, launch: KernelLaunch, items: WorkItems) -> None:
        super().__init__(program, launch, items)
        self.types: dict[str, CType] = {}
        self.uncountable: dict[str, InputError] = {}
        self.steps = 0
        self.branches = 0

    def call(self, node: c_ast.FuncCall) -> Value:
        raise NotImplementedError

    def evaluate(self, node: c_ast.Node) -> Value:
        self.steps += 1
        match node:
            case c_ast.ID() | c_ast.ArrayRef() | c_ast.StructRef() | c_ast.UnaryOp(op="*"):
                return self.load(node, self.address(node))
            case c_ast.Constant():
                return self._constant(node)
            case c_ast.BinaryOp(op="&&" | "||"):
                return self._short_circuit(node)
            case c_ast.BinaryOp():
                left = self.evaluate(node.left)
                return self._binary(node, node.op, left, self.evaluate(node.right))
            case c_ast.Assignment():
                value = self.evaluate(node.rvalue)
                address = self.address(node.lvalue)
                if node.op != "=":
                    value = self._binary(node, node.op[:-1], self.load(node, address), value)
                return self.store(node, address, value)
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.TernaryOp():
                return self._ternary(node)
            case c_ast.FuncCall():
                return self.call(node)
            case c_ast.Cast():
                kind = self.type_of(node.to_type)
                if isinstance(node.expr, c_ast.ExprList) and not is_scalar(kind):
                    return self.initial(c_ast.InitList(node.expr.exprs, node.coord), kind)
                return self.convert(self.evaluate(node.expr), kind)
            case c_ast.CompoundLiteral():
                return self.initial(node.init, self.type_of(node.type))
            case c_ast.ExprList():
                return [self.evaluate(part) for part in node.exprs][-1]
        self.fail(node, "this kind of expression cannot be counted. Write it in plain OpenCL C.")

    def address(self, node: c_ast.Node) -> Value:
        match node:
            case c_ast.ID():
                return self.address_of(self._variable(node))
            case c_ast.UnaryOp(op="*"):
                return self.evaluate(node.expr)
            case c_ast.ArrayRef():
                array = self.evaluate(node.name)
                return self._binary(node, "+", array, self.evaluate(node.subscript))
            case c_ast.StructRef():
                return self._member(node)
        value = self.evaluate(node)
        temporary = self.address_of(self.allocate("", value.type))
        self.store(node, temporary, value)
        return temporary

    def _variable(self, node: c_ast.ID) -> Memory:
        name = node.name
        if name in self.scope:
            return self.scope[name]
        if name in self.uncountable:
            raise self.uncountable[name]
        self.fail(node, f"`{name}` is not declared. If it is a macro, give it with -D {name}=...")

    def _member(self, node: c_ast.StructRef) -> Value:
        """The address of a struct's field, or of a vector's components."""
        name = node.field.name
        whole = self.evaluate(node.name) if node.type == "->" else self.address(node.name)
        kind = whole.type.target if isinstance(whole.type, Pointer) else INT
        found = c_types.member(kind, name)
        if found is None:
            self.fail(node, f"there is no member `{name}` here.")
        address = self.member_address(whole, *found)
        is_private = whole.memory is not None and whole.memory.space == "private"
        if isinstance(kind, Number) and c_types.is_shuffle(name) and is_private:
            return replace(address, data=None, reason="a shuffled vector")
        return address

    def initial(self, node: c_ast.Node, kind: CType) -> Value:
        """The value of an initialiser, which may be a list in braces."""
        if not isinstance(node, c_ast.InitList):
            return self.convert(self.evaluate(node), kind)
        if is_scalar(kind):
            if not node.exprs:
                return self.convert(self.literal(0), kind)
            return self.initial(node.exprs[0], kind)

        parts: dict[int, Value] = {}
        values = []
        in_order = True  # whether each item is known to fill the member in its place
        members = c_types.members_of(kind, len(node.exprs))
        for (at, member), item in zip(members, node.exprs, strict=False):
            if isinstance(item, c_ast.NamedInitializer):
                in_order = False
                item = item.expr
            is_list = isinstance(item, c_ast.InitList)
            values.append(self.initial(item, member) if is_list else self.evaluate(item))
            in_order &= is_scalar(values[-1].type) == is_scalar(member)
            value = self.convert(values[-1], member)
            if is_scalar(member):
                parts[at] = value
            else:
                parts |= {at + offset: part for offset, part in (value.parts or {}).items()}
        reason = unknown_reason(*values, self.unknown(kind, "a list of initial values"))
        return Value(kind, self.counts.new_key(), reason=reason, parts=parts if in_order else None)

    def type_of(self, node: c_ast.Node, length: int = 0) -> CType:
        """Return a declaration's type. ``length`` is for an array that is declared without one."""
        match node:
            case c_ast.PtrDecl():
                return Pointer(self.type_of(node.type))
            case c_ast.ArrayDecl():
                element = self.type_of(node.type)
                return Array(element, self._whole_number(node.dim) if node.dim else length)
            case c_ast.TypeDecl() | c_ast.Typename() | c_ast.Decl() | c_ast.Typedef():
                return self.type_of(node.type, length)
            case c_ast.IdentifierType():
                if kind := self.types.get(node.names[-1]) or c_types.named(node.names):
                    return kind
                name = " ".join(node.names)
                self.fail(
                    node, f"the type `{name}` cannot be counted: only numbers and buffers can."
                )
            case c_ast.Struct() | c_ast.Union():
                tag = f"struct {node.name}"
                if node.decls is not None:
                    members = [(member.name, self.type_of(member)) for member in node.decls]
                    is_union = isinstance(node, c_ast.Union)
                    self.types[tag] = c_types.struct_of(members, union=is_union)
                return self.types.get(tag) or c_types.struct_of([], union=False)
            case c_ast.Enum():
                self._declare_enumerators(node.values.enumerators if node.values else [])
                return INT
        self.fail(node, "this declaration cannot be counted. Write it in plain OpenCL C.")

    def _declare_enumerators(self, enumerators: list[c_ast.Enumerator]) -> None:
        number = 0
        for enumerator in enumerators:
            if enumerator.value:
                number = self._whole_number(enumerator.value, least=-_INT_LIMIT)
            self.scope[enumerator.name] = self.allocate(enumerator.name, INT)
            self.scope[enumerator.name].contents[0] = self.literal(number)
            number += 1

    def apply(self, node: c_ast.Node, name: str, operation: Operation, *operands: Value) -> Value:
        """Count an operation, unless it is on literals, and compute it where that is possible."""
        kinds = [operand.type for operand in operands if isinstance(operand.type, Number)]
        if len(kinds) != len(operands) or len(kinds) != operation.operands:
            self.fail(node, f"`{name}` needs {operation.operands} numbers here.")
        is_shift = name in ("<<", ">>")  # whose type is that of its left side
        kind = c_types.common(kinds[0]) if is_shift else c_types.common(*kinds)
        keys = [operand.key for operand in operands]
        key = self.counts.key(name, *(sorted(keys) if operation.commutes else keys))
        constant = all(operand.constant for operand in operands) and operation.compute is not None
        if not constant:
            self._count(node, operation, kind, key)

        dtype = INT.dtype if operation.is_test else kind.dtype
        result = Number(dtype, 1 if operation.reduces else kind.width)
        if kind.width > 1 and not operation.reduces and not operation.is_test and name != "select":
            vectors = [self.convert(operand, kind).parts or {} for operand in operands]
            scalar = Number(kind.dtype)
            parts = {}
            for at in set(vectors[0]).intersection(*vectors):
                components = [vector[at] for vector in vectors]
                part_key = self.counts.key(key, at)
                parts[at] = self._compute(node, name, operation, scalar, part_key, components)
            if parts:
                return Value(result, key, reason=unknown_reason(*operands), parts=parts)
        value = self._compute(node, name, operation, kind, key, operands)
        data = None if value.data is None else value.data.astype(result.dtype, copy=False)
        return Value(result, key, data, value.reason, constant)

    def _count(self, node: c_ast.Node, operation: Operation, kind: Number, key: int) -> None:
        prefix = "float_" if kind.is_float else "int_"
        classes = {
            prefix + name if name in _BY_KIND else name: count
            for name, count in operation.counts.items()
        }
        self.counts.count(classes, key, times=kind.width)
        if kind.dtype == np.float64:
            self.note(node, "double precision is counted as single.")

    def _compute(
        self,
        node: c_ast.Node,
        name: str,
        operation: Operation,
        kind: Number,
        key: int,
        operands: Sequence[Value],
    ) -> Value:
        if any(operand.data is None for operand in operands):
            return Value(kind, key, reason=unknown_reason(*operands))
        if operation.compute is None:
            return Value(kind, key, reason=f"`{name}`, which is not followed")
        try:
            data = operation.compute(
                *(operand.data.astype(kind.dtype, copy=False) for operand in operands)
            )
        except (TypeError, ValueError):
            self.fail(node, f"`{name}` does not apply to numbers of this type.")
        return Value(kind, key, data.astype(kind.dtype, copy=False))

    def truth(self, value: Value) -> np.ndarray | None:
        """Return the active work items for which a condition holds, or None if it is unknown."""
        if value.data is None:
            return None
        holds = np.True_ if isinstance(value.type, Pointer) else value.data != 0
        active = self.counts.active
        return active if holds.all() else active & holds

    def _evaluate_for(
        self, active: np.ndarray | None, node: c_ast.Node, condition: Value
    ) -> Value | None:
        """Evaluate ``node`` for the ``active`` work items. If they are unknown, count all."""
        if active is None:
            with self.in_unknown_branch(condition.reason):
                return self.evaluate(node)
        outer = self.counts.active
        self.counts.activate(active)
        value = self.evaluate(node) if self.counts.share else None
        self.counts.activate(outer)
        return value

    def _short_circuit(self, node: c_ast.BinaryOp) -> Value:
        self.branches += 1
        is_and = node.op == "&&"
        deciding = not is_and  # the value of one side that decides the whole
        left = self.evaluate(node.left)
        left_holds = self.truth(left)
        undecided = left_holds if is_and or left_holds is None else self.counts.active & ~left_holds
        right = self._evaluate_for(undecided, node.right, left) or self.literal(deciding)
        key = self.counts.key(node.op, left.key, right.key)
        constant = left.constant and right.constant
        if not constant:
            self.counts.count({"logic": 1}, key)

        right_holds = self.truth(right)
        if right_holds is None:
            return Value(INT, key, reason=unknown_reason(left, right))
        if left_holds is None:
            if np.array_equal(right_holds, self.counts.active & deciding):
                return Value(INT, key, np.int32(deciding))
            return Value(INT, key, reason=unknown_reason(left, right))
        data = left_holds & right_holds if is_and else left_holds | right_holds
        return self.literal(data.any()) if constant else Value(INT, key, data.astype(np.int32))

    def _ternary(self, node: c_ast.TernaryOp) -> Value:
        self.branches += 1
        condition = self.evaluate(node.cond)
        holds = self.truth(condition)
        if holds is None:
            cause = self.describe_unknown(node, "a choice", condition.reason)
            self.note(node, f"{cause}: both sides are counted.")
        first = self._evaluate_for(holds, node.iftrue, condition)
        others = None if holds is None else self.counts.active & ~holds
        second = self._evaluate_for(others, node.iffalse, condition)
        sides = [side for side in (first, second) if side]
        key = self.counts.key("?", condition.key, *(side.key for side in sides))
        if condition.constant:
            return sides[0]

        self.counts.count({"logic": 1}, key)
        numbers = [side.type for side in sides if isinstance(side.type, Number)]
        kind = c_types.common(*numbers) if len(numbers) == len(sides) else sides[0].type
        sides = [self.convert(side, kind) for side in sides]
        if holds is None:
            return Value(kind, key, reason=condition.reason, memory=sides[0].memory)
        chosen = self.merge(node, holds, *sides) if first and second else sides[0]
        return replace(chosen, key=key, constant=False)

    def _binary(self, node: c_ast.Node, symbol: str, left: Value, right: Value) -> Value:
        if symbol == "+" and isinstance(right.type, Pointer):
            left, right = right, left
        if not isinstance(left.type, Pointer):
            return self.apply(node, symbol, BINARY[symbol], left, right)
        size = left.type.target.size
        if symbol in ("+", "-") and isinstance(right.type, Number):
            return self.offset(left, right, size if symbol == "+" else -size, left.type.target)
        if right.memory is not left.memory:
            # A buffer is neither another buffer nor null, so any two different numbers will do.
            return self.apply(node, symbol, BINARY[symbol], self.literal(1), self.literal(0))
        indices = [
            Value(LONG, side.key, None if side.data is None else side.data // size, side.reason)
            for side in (left, right)
        ]
        return self.apply(node, symbol, BINARY[symbol], *indices)

    def _unary(self, node: c_ast.UnaryOp) -> Value:
        if node.op == "&":
            return self.address(node.expr)
        if node.op == "sizeof":
            if isinstance(node.expr, c_ast.Typename):
                return self.literal(self.type_of(node.expr).size, SIZE)
            kind = self.address(node.expr).type
            if not isinstance(kind, Pointer):
                self.fail(node, "this has no size that can be worked out.")
            return self.literal(kind.target.size, SIZE)
        if node.op.endswith(("++", "--")):
            address = self.address(node.expr)
            before = self.load(node, address)
            stepped = self._binary(node, node.op[-1], before, self.literal(1))
            after = self.store(node, address, stepped)
            return before if node.op.startswith("p") else after  # pycparser writes i++ as p++
        if node.op not in UNARY:
            self.fail(node, f"`{node.op}` cannot be counted.")
        value = self.evaluate(node.expr)
        if isinstance(value.type, Pointer):
            value = self.literal(1)  # a buffer is never null
        return self.apply(node, node.op, UNARY[node.op], value)

    def _constant(self, node: c_ast.Constant) -> Value:
        if node.type == "string":
            return self.unknown(Pointer(NUMBERS["char"]), DATA)
        try:
            return self.literal(*_read_number(node))
        except (ValueError, TypeError, SyntaxError, OverflowError):
            self.fail(node, f"{node.value} is not a number that OpenCL C can hold.")

    def _whole_number(self, node: c_ast.Node, least: int = 1) -> int:
        data = self.evaluate(node).data
        if data is None or data.ndim or not least <= data < _INT_LIMIT:
            self.fail(node, "this must be a constant whole number, within range.")
        return int(data)


def _read_number(node: c_ast.Constant) -> tuple[float, Number]:
    """Return the value and type of a character or number. Bad text raises Python's own error."""
    text = node.value.lower()
    if text.endswith("'"):
        return ord(ast.literal_eval(node.value)), INT
    is_hex = "x" in text
    if node.type.endswith(("float", "double")):
        digits = text[:-1] if text[-1] in "fl" else text
        return (float.fromhex(digits) if is_hex else float(digits)), FLOAT

    digits = text.rstrip("ul")
    is_octal = digits.isdigit() and digits[0] == "0"
    number = int(digits, 8 if is_octal else 0)
    # As in C, a hexadecimal number that needs the sign bit is unsigned.
    is_unsigned = "u" in text or (is_hex and number.bit_length() in (32, 64))
    is_long = "l" in text or number.bit_length() > (32 if is_unsigned else 31)
    name = "long" if is_long else "int"
    return number, NUMBERS[f"u{name}" if is_unsigned else name]
