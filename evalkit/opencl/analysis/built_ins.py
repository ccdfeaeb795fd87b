"""Interpreting calls of OpenCL's built-in functions."""

import re
from dataclasses import replace

from pycparser import c_ast

from evalkit.opencl.analysis.expressions import Expressions
from evalkit.opencl.analysis.operators import FUNCTIONS, WITH_SECOND_RESULT
from evalkit.opencl.analysis.values import Value, unknown_reason
from evalkit.opencl.c_types import INT, NUMBERS, SIZE, Number, Pointer

_BARRIERS = ("barrier", "work_group_barrier")
_FREE = ("mem_fence", "read_mem_fence", "write_mem_fence", "prefetch")
_FASTER_FORM = re.compile(r"^(native|half|fast)_")
_CAST = re.compile(r"(?P<how>convert|as)_(?P<type>[a-z]+\d*)(?P<rounding>_\w+)?")
_VECTOR_MOVE = re.compile(r"v(?P<how>load|store)(?P<width>2|3|4|8|16)")


def call_built_in(
    interpreter: Expressions, node: c_ast.FuncCall, name: str, arguments: list[Value]
) -> Value:
    if name in interpreter.items.query_results and len(arguments) == 1:
        return _work_item(interpreter, node, name, arguments[0])
    if operation := FUNCTIONS.get(_FASTER_FORM.sub("", name)):
        return interpreter.apply(node, name, operation, *arguments)
    if name in WITH_SECOND_RESULT and len(arguments) == 2:
        result = interpreter.apply(node, name, WITH_SECOND_RESULT[name], arguments[0])
        interpreter.store(node, arguments[1], interpreter.unknown(result.type, result.reason))
        return result
    if name == "get_work_dim":
        return interpreter.literal(len(interpreter.launch.grid))
    if name in (*_BARRIERS, *_FREE, "printf"):
        if name in _BARRIERS:
            interpreter.counts.count({"barrier": 1})
        if name == "printf":
            interpreter.note(node, "printf is not counted.")
        return interpreter.unknown(INT)
    value = (
        _cast(interpreter, name, arguments)
        or _vector_move(interpreter, node, name, arguments)
        or _atomic(interpreter, node, name, arguments)
    )
    if value is None:
        interpreter.fail(
            node,
            f"`{name}` cannot be counted: it is not defined here, "
            "nor a known built-in with these arguments.",
        )
    return value


def _work_item(
    interpreter: Expressions, node: c_ast.FuncCall, name: str, dimension: Value
) -> Value:
    if dimension.data is None or dimension.data.ndim or dimension.data not in (0, 1, 2):
        interpreter.fail(node, f"`{name}` needs the dimension 0, 1 or 2.")
    at = int(dimension.data)
    if at >= len(interpreter.launch.grid):
        shape = ",".join("n" * (at + 1))
        interpreter.note(
            node, f"the launch has no dimension {at}. To give it one, use --global {shape}."
        )
    return Value(SIZE, interpreter.counts.key(name, at), interpreter.items.query_results[name][at])


def _cast(interpreter: Expressions, name: str, arguments: list[Value]) -> Value | None:
    """Interpret a cast such as ``convert_int`` or ``as_float``. Any other function gives None."""
    cast = _CAST.fullmatch(name)
    if not cast or cast["type"] not in NUMBERS or len(arguments) != 1:
        return None
    kind = NUMBERS[cast["type"]]
    [value] = arguments
    if cast["how"] == "convert" and cast["rounding"] in (None, "_rtz"):
        return interpreter.convert(value, kind)
    reason = unknown_reason(value, interpreter.unknown(kind, f"`{name}`, which is not followed"))
    return Value(kind, interpreter.counts.key(name, value.key), reason=reason)


def _vector_move(
    interpreter: Expressions, node: c_ast.FuncCall, name: str, arguments: list[Value]
) -> Value | None:
    """Interpret ``vloadN`` or ``vstoreN``. Any other function gives None."""
    move = _VECTOR_MOVE.fullmatch(name)
    if not move or len(arguments) != (3 if move["how"] == "store" else 2):
        return None
    *stored, index, pointer = arguments
    if not isinstance(pointer.type, Pointer) or not isinstance(pointer.type.target, Number):
        return None
    element = pointer.type.target
    width = int(move["width"])
    address = interpreter.offset(
        pointer, index, width * element.size, replace(element, width=width)
    )
    return (
        interpreter.store(node, address, stored[0]) if stored else interpreter.load(node, address)
    )


def _atomic(
    interpreter: Expressions, node: c_ast.FuncCall, name: str, arguments: list[Value]
) -> Value | None:
    if not name.startswith(("atomic_", "atom_")) or not arguments:
        return None
    address = arguments[0]
    if not isinstance(address.type, Pointer):
        return None
    interpreter.record(node, address, interpreter.counts.new_key(), write=True).atomic = True
    interpreter.note(node, f"`{name}` is counted as one scattered write, without contention.")
    return interpreter.unknown(address.type.target)
