"""The interpreter's variables and memory, held for all the sampled work items at once."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from pycparser import c_ast

from evalkit._support.errors import InputError
from evalkit.opencl.analysis.counts import WORD, AccessSite, Counts
from evalkit.opencl.analysis.values import (
    DATA,
    Memory,
    MissingArgument,
    Reason,
    Value,
    unknown_reason,
)
from evalkit.opencl.analysis.work_items import WorkItems
from evalkit.opencl.c_types import INT, LONG, Array, CType, Number, Pointer, is_scalar, members_of
from evalkit.opencl.launch import KernelLaunch
from evalkit.opencl.source import Program

_LOOK_UP = "a private array whose index varies"


class State:
    """The variables, memory and counts at the interpreter's current point in the kernel.

    ``unknown_branches`` has the reason for each enclosing branch whose outcome is unknown.
    ``callers`` is the call stack.
    """

    def __init__(self, program: Program, launch: KernelLaunch, items: WorkItems) -> None:
        self.program = program
        self.launch = launch
        self.items = items
        self.counts = Counts(self.items)
        self.scope: ChainMap[str, Memory] = ChainMap()
        self.unknown_branches: list[Reason] = []
        # After a branch on data, idle work items may be counted.
        self.overcounting = False
        self.callers: tuple[c_ast.Node, ...] = ()
        self.notes: dict[tuple[c_ast.Node, str], None] = {}

    def fail(self, node: c_ast.Node, message: str) -> NoReturn:
        raise InputError(f"{self.program.place(node)}: {message}")

    def note(self, node: c_ast.Node, message: str) -> None:
        self.notes[node, message] = None

    def describe_unknown(self, node: c_ast.Node, what: str, reason: Reason) -> str:
        """Return "<what> depends on <reason>". If the reason is a missing argument, ask for it."""
        if isinstance(reason, MissingArgument):
            name = reason.argument
            self.fail(node, f"{what} depends on `{name}`. Give its value with --arg {name}=VALUE.")
        return f"{what} depends on {reason}"

    @contextmanager
    def in_unknown_branch(self, reason: Reason) -> Iterator[None]:
        """Interpret a branch of unknown outcome: what it assigns to outer variables is unknown."""
        self.unknown_branches.append(reason)
        self.overcounting |= reason == DATA
        yield
        self.unknown_branches.pop()

    def literal(self, number: Any, kind: Number = INT) -> Value:
        data = np.array(number).astype(kind.dtype)[()]
        key = self.counts.key("literal", kind.is_float, data.item())
        return Value(kind, key, data, constant=True)

    def unknown(self, kind: CType, reason: Reason = DATA) -> Value:
        return Value(kind, self.counts.new_key(), reason=reason)

    def allocate(self, name: str, kind: CType, space: str = "private") -> Memory:
        depth = len(self.unknown_branches)
        return Memory(name, kind, space, self.counts.new_key(), self.counts.active, depth)

    def address_of(self, memory: Memory) -> Value:
        return Value(Pointer(memory.type), self.counts.key(memory), np.int64(0), memory=memory)

    def offset(self, pointer: Value, index: Value, size: int, target: CType) -> Value:
        """Advance a pointer by ``index`` times ``size`` bytes. This arithmetic is not counted."""
        stays = index.constant and not index.data
        key = pointer.key if stays else self.counts.key(pointer.key, index.key, size)
        if pointer.data is None or index.data is None:
            return Value(
                Pointer(target), key, reason=unknown_reason(pointer, index), memory=pointer.memory
            )
        data = pointer.data + index.data.astype(np.int64) * size
        return Value(Pointer(target), key, data, memory=pointer.memory)

    def convert(self, value: Value, kind: CType) -> Value:
        if value.type == kind:
            return value
        if isinstance(kind, Pointer) and isinstance(value.type, Pointer):
            return replace(value, type=kind)
        if not isinstance(kind, Number) or not isinstance(value.type, Number):
            return self.unknown(kind, "a cast")
        keeps_value = kind.is_float == value.type.is_float and kind.dtype.itemsize >= WORD
        key = value.key if keeps_value else self.counts.key("as", kind, value.key)
        if kind.width == 1:
            data = None if value.data is None else value.data.astype(kind.dtype)
            return Value(kind, key, data, value.reason, value.constant)

        parts = {}
        for number, (at, part) in enumerate(members_of(kind, kind.width)):
            old_offset = number * value.type.dtype.itemsize
            component = value if value.type.width == 1 else (value.parts or {}).get(old_offset)
            if component:
                parts[at] = self.convert(component, part)
        return Value(kind, key, reason=unknown_reason(value), parts=parts)

    def merge(self, node: c_ast.Node, chosen: np.ndarray, new: Value, old: Value) -> Value:
        """Combine two values: ``new`` for the ``chosen`` work items, and ``old`` for the others."""
        if new.memory and old.memory and new.memory is not old.memory:
            targets = f"`{new.memory.name}` or `{old.memory.name}`"
            self.note(node, f"a pointer is to {targets}: counted as the first.")
        known = new.data is not None and old.data is not None
        data = np.where(chosen, new.data, old.data) if known else None
        key = new.key if new.key == old.key else self.counts.new_key()
        return Value(new.type, key, data, unknown_reason(new, old), memory=new.memory or old.memory)

    def load(self, node: c_ast.Node, address: Value) -> Value:
        memory, kind = self._target(node, address)
        if isinstance(kind, Array):
            return replace(address, type=Pointer(kind.target))
        at = _one_offset(address)
        held = memory.contents.get(at) if at is not None else None
        if held and held.type == kind and memory.space == "private":
            return self._as_loaded(held)
        key = self.counts.key("read", memory.version, address.key, kind.size)
        if memory.space != "private":
            self.record(node, address, key, write=False)
            return replace(held, constant=False) if held and held.type == kind else Value(kind, key)
        if at is None:
            reason = unknown_reason(
                address, *memory.contents.values(), Value(kind, key, reason=_LOOK_UP)
            )
            return Value(kind, key, reason=reason)
        parts = {
            offset - at: self._as_loaded(part)
            for offset, part in memory.contents.items()
            if at <= offset < at + kind.size
        }
        return Value(
            kind,
            key,
            reason=unknown_reason(*parts.values()) if parts else memory.reason,
            parts=parts,
        )

    def store(self, node: c_ast.Node, address: Value, value: Value) -> Value:
        memory, kind = self._target(node, address)
        value = self.convert(value, kind)
        at = _one_offset(address)
        memory.version = self.counts.new_key()
        if memory.space != "private":
            self.record(node, address, memory.version, write=True)
        elif at is None:
            self.forget(memory, unknown_reason(value, Value(kind, 0, reason=_LOOK_UP)))
        elif is_scalar(kind):
            memory.contents[at] = self._as_stored(node, memory, at, value)
        else:
            memory.reason = value.reason
            memory.contents = {
                offset: part
                for offset, part in memory.contents.items()
                if not at <= offset < at + kind.size
            }
            for offset, part in (value.parts or {}).items():
                memory.contents[at + offset] = self._as_stored(node, memory, at + offset, part)
        return value

    def forget(self, memory: Memory, reason: Reason) -> None:
        """Make a variable's contents unknown. A pointer still points into the same buffer."""
        memory.version = self.counts.new_key()
        memory.reason = reason
        for at, held in memory.contents.items():
            lost = held.reason if held.data is None and held.reason == DATA else reason
            memory.contents[at] = Value(
                held.type, self.counts.new_key(), reason=lost, memory=held.memory
            )

    def record(self, node: c_ast.Node, address: Value, key: int, *, write: bool) -> AccessSite:
        """Count an access to global, constant or local memory."""
        memory, kind = self._target(node, address)
        identity = (self.callers, node, memory, write)
        if identity not in self.counts.sites:
            place = self.program.place(node)
            certain = not self.overcounting
            self.counts.sites[identity] = AccessSite(place, memory, write, kind.size, certain)
        if address.data is None and address.reason != DATA and memory.space != "local":
            cause = self.describe_unknown(node, f"the index of `{memory.name}`", address.reason)
            self.note(node, f"{cause}: counted as complex.")
        self.counts.access(self.counts.sites[identity], address, key)
        return self.counts.sites[identity]

    def member_address(self, address: Value, offset: int, kind: CType) -> Value:
        return self.offset(address, self.literal(offset, LONG), 1, kind)

    def _as_loaded(self, held: Value) -> Value:
        if held.known_to is None:
            return held
        known = not (self.counts.active & ~held.known_to).any()
        return replace(held, data=held.data if known else None, constant=False, known_to=None)

    def _as_stored(self, node: c_ast.Node, memory: Memory, at: int, value: Value) -> Value:
        """What a variable holds after the active work items, which may not be all, assign it."""
        if memory.depth < len(self.unknown_branches):
            reason = self.unknown_branches[-1]
            return Value(value.type, self.counts.new_key(), reason=reason, memory=value.memory)
        old = memory.contents.get(at)
        active = self.counts.active
        if old is None or old.type != value.type:
            return value
        if active is memory.owners or not (memory.owners & ~active).any():
            return value
        if value.data is not None and old.data is None:
            return replace(value, reason=old.reason, known_to=active)
        merged = self.merge(node, active, value, old)
        if value.data is not None and old.known_to is not None:
            merged.reason = old.reason
            merged.known_to = old.known_to | active
        return merged

    def _target(self, node: c_ast.Node, address: Value) -> tuple[Memory, CType]:
        if not isinstance(address.type, Pointer) or address.memory is None:
            self.fail(node, "this is not an array, nor a pointer that can be traced to one.")
        return address.memory, address.type.target


def _one_offset(address: Value) -> int | None:
    return None if address.data is None or address.data.ndim else int(address.data)
