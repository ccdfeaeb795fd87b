"""Interpreting loops: every iteration of a short loop, and a sample of those of a long one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from pycparser import c_ast

from evalkit.opencl.analysis.statements import Statements
from evalkit.opencl.analysis.values import Memory, MissingArgument, Reason, Value
from evalkit.opencl.analysis.work_items import WorkItems, strata
from evalkit.opencl.c_types import Pointer
from evalkit.opencl.launch import KernelLaunch
from evalkit.opencl.source import Program

MAX_STEPS = 400_000
_SHORT_LOOP = 16  # iterations
_MAX_ITERATIONS = 512  # iterations, times those of the loops around
_SAME_LENGTH = 1e-6  # iterations
_CARRIED = "a value carried through a long loop"

Loop: TypeAlias = c_ast.For | c_ast.While | c_ast.DoWhile

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "!=": "!="}
_PURE_FUNCTIONS = ("get_", "min", "max")  # the starts of their names


@dataclass(frozen=True)
class LoopTest:
    """A condition ``counter comparison bound``, from which the number of iterations follows."""

    counter: str
    comparison: str
    bound: c_ast.Node


@dataclass(frozen=True)
class LoopVariables:
    """The variables that a loop changes, by name.

    ``changed`` are assigned whole, and ``indexed`` by element. ``stepped`` are the induction
    variables, which gain the same amount in each iteration.
    """

    changed: frozenset[str]
    indexed: frozenset[str]
    stepped: frozenset[str]
    test: LoopTest | None


@dataclass(frozen=True)
class _Stride:
    """An induction variable: its value after the first iteration, and its gain in each."""

    start: Value
    gain: np.ndarray


class Interpreter(Statements):
    """The complete interpreter: ``Statements`` with loops."""

    def __init__(self, program: Program, launch: KernelLaunch, items: WorkItems) -> None:
        super().__init__(program, launch, items)
        self.loop_variables: dict[Loop, LoopVariables] = {}
        self.lengths: dict[Loop, float] = {}
        self.enclosing = 1

    def loop(self, node: Loop) -> None:
        self.run(getattr(node, "init", None))
        if node not in self.loop_variables:
            self.loop_variables[node] = _loop_variables(
                node.cond, getattr(node, "next", None), node.stmt
            )
        variables = self.loop_variables[node]
        arrays = [
            one for one in self._variables(variables.indexed) if not isinstance(one.type, Pointer)
        ]
        changed = self._variables(variables.changed) + arrays

        enclosing = self.enclosing
        entered = self.counts.share
        finished = self.no_items  # the work items whose condition has failed
        unknown_because: Reason | None = None  # why the condition is not known
        done = 0
        mean_length = 0.0
        with self.jump_target(c_ast.Break) as target:
            while self.counts.share:
                self._renew(changed)
                active = self.counts.active
                if node.cond and (done or not isinstance(node, c_ast.DoWhile)):
                    condition = self.evaluate(node.cond)
                    holds = self.truth(condition)
                    if holds is None:
                        unknown_because = condition.reason
                        self._assume_trips(node, condition.reason)
                    elif holds is not active:
                        finished = finished | (active & ~holds)
                        self.counts.activate(holds)
                has_unknown_length = unknown_because or target.unknown_because
                if has_unknown_length and self._reached_assumed_trips(node, done):
                    break
                if self.counts.share:
                    mean_length += self._advance(node, changed, is_first=done == 0) / entered
                    done += 1
        self.rejoin(finished)
        self.enclosing = enclosing

        if abs(self.lengths.setdefault(node, mean_length) - mean_length) > _SAME_LENGTH:
            self.branches += 1  # a length that varies is a choice too
        if reason := unknown_because or target.unknown_because:
            for memory in changed:
                self.forget(memory, reason)

    def _reached_assumed_trips(self, node: Loop, done: int) -> bool:
        if self.launch.trips is None or done < self.launch.trips:
            return False
        self.note(
            node, f"a loop that data decides is counted as {done:,} iterations, from --trips."
        )
        return True

    def _advance(self, node: Loop, changed: list[Memory], *, is_first: bool) -> float:
        """Run one iteration, or all that remain if they can be sampled. Return their mean count."""
        variables = self.loop_variables[node]
        before = {memory: memory.contents.get(0) for memory in self._variables(variables.stepped)}
        distance = self._distance(variables.test) if is_first and variables.test else None
        iterations = self.counts.share
        self._iterate(node, changed)
        if variables.test is None or distance is None or not self.counts.share:
            return iterations

        strides = _strides(before)
        counter = strides.get(self.scope[variables.test.counter])
        trips = self._trips_left(variables.test, counter.gain, distance) if counter else None
        if trips is None:
            return iterations
        most = int(trips.max())
        if most <= _SHORT_LOOP or most * self.enclosing <= _MAX_ITERATIONS:
            self.enclosing *= most + 1
            return iterations
        return iterations + self._sample(node, changed, strides, trips)

    def _iterate(self, node: Loop, changed: list[Memory]) -> None:
        if self.steps > MAX_STEPS:
            self.fail(
                node,
                "this loop is too long to follow, or never ends. Use smaller arguments, step a "
                "counter evenly to a fixed bound without `break`, or give --trips if data ends it.",
            )
        self.steps += 1
        self.counts.count({"loop": 1})
        with self.jump_target(c_ast.Continue) as target:
            self.run(node.stmt)
        if target.unknown_because:
            for memory in set(changed).difference(
                self._variables(self.loop_variables[node].stepped)
            ):
                self.forget(memory, target.unknown_because)
        self.run(getattr(node, "next", None))

    def _assume_trips(self, node: Loop, reason: Reason) -> None:
        if self.launch.trips is None or isinstance(reason, MissingArgument):
            problem = self.describe_unknown(node, "the length of this loop", reason)
            self.fail(
                node,
                f"{problem}, so it cannot be counted. "
                "Give the usual number of iterations with --trips.",
            )

    def _distance(self, test: LoopTest) -> np.ndarray | None:
        """How far each work item's counter is from its bound."""
        if test.counter not in self.scope:
            return None
        counter = _integer_data(self.scope[test.counter].contents.get(0))
        bound = _integer_data(self.evaluate(test.bound))
        return None if counter is None or bound is None else bound - counter

    def _trips_left(
        self, test: LoopTest, gain: np.ndarray, distance: np.ndarray
    ) -> np.ndarray | None:
        """Each work item's iterations after the first. None if some never reach the bound."""
        if test.comparison == "!=":
            approaches = np.abs(gain) == 1
        else:
            approaches = gain > 0 if test.comparison.startswith("<") else gain < 0
        arrives = approaches & (distance * np.sign(gain) >= 0)
        if (self.counts.active & ~arrives).any():
            return None
        includes_bound = test.comparison in ("<=", ">=")
        span = np.abs(distance) if includes_bound else np.abs(distance) - 1
        return np.where(self.counts.active, span // np.abs(gain), 0)

    def _sample(
        self, node: Loop, changed: list[Memory], strides: dict[Memory, _Stride], trips: np.ndarray
    ) -> float:
        """Estimate the remaining iterations from one in each stratum. Return their mean count."""
        active = self.counts.active
        weights = self.counts.weights
        branches = self.branches
        most = int(trips.max())
        uniform = trips.min() == most
        edges = strata(most, _SHORT_LOOP)
        self.enclosing *= len(edges)

        depths = {memory: memory.depth for memory in changed}
        with self.in_unknown_branch(_CARRIED):
            for memory in changed:
                memory.depth += 1  # within one iteration, what is assigned to these is known
            for low, high in pairwise(edges):
                stands_for = np.clip(trips - low, 0, high - low)
                self.counts.weights = weights * stands_for
                self.counts.activate(stands_for > 0)
                pick = np.random.default_rng(low).integers(low, high)
                iteration = pick if uniform else np.minimum(pick, np.maximum(trips - 1, 0))
                self._move_to(iteration, changed, strides)
                self.evaluate(node.cond)
                self._iterate(node, changed)
        for memory in changed:
            memory.depth = depths[memory]

        self._move_to(np.int64(most) if uniform else trips, changed, strides)
        self.counts.weights = weights
        self.counts.activate(active)
        if self.branches > branches:
            self.note(
                node,
                "the branches in this long loop are estimated from a sample of its iterations.",
            )
        return float(weights @ trips)

    def _move_to(
        self,
        iteration: np.ndarray | np.int64,
        changed: list[Memory],
        strides: dict[Memory, _Stride],
    ) -> None:
        """Set the induction variables to their values at ``iteration``, and forget the others."""
        for memory in changed:
            self.forget(memory, _CARRIED)
        for memory, stride in strides.items():
            start = stride.start.data
            data = (start.astype(np.int64) + iteration * stride.gain).astype(start.dtype)
            key = self.counts.new_key()
            memory.contents[0] = replace(stride.start, data=data, key=key, constant=False)

    def _variables(self, names: frozenset[str]) -> list[Memory]:
        found = [self.scope[name] for name in sorted(names) if name in self.scope]
        return [memory for memory in found if memory.space == "private"]

    def _renew(self, changed: list[Memory]) -> None:
        """Give the loop's variables new keys, so that work on them counts in every iteration."""
        for memory in changed:
            memory.version = self.counts.new_key()
            for at, held in memory.contents.items():
                memory.contents[at] = replace(held, key=self.counts.new_key(), constant=False)


def _strides(before: dict[Memory, Value | None]) -> dict[Memory, _Stride]:
    """Return the stride of each known integer variable, from its change since ``before``."""
    strides = {}
    for memory, value in before.items():
        old = _integer_data(value)
        new = _integer_data(memory.contents.get(0))
        if old is not None and new is not None:
            strides[memory] = _Stride(memory.contents[0], gain=new - old)
    return strides


def _integer_data(value: Value | None) -> np.ndarray | None:
    """Return a value's data as int64, or None if it is unknown or not an integer."""
    if value is None or value.data is None or value.data.dtype.kind not in "iu":
        return None
    return value.data.astype(np.int64)


def _loop_variables(
    condition: c_ast.Node | None, step: c_ast.Node | None, body: c_ast.Node
) -> LoopVariables:
    nodes = [node for part in (condition, step, body) if part for node in _subtree(part)]
    targets = list(filter(None, map(_target, nodes)))
    changed = Counter(target.name for target in targets if isinstance(target, c_ast.ID))
    elements = [target for target in targets if not isinstance(target, c_ast.ID)]
    indexed = set(filter(None, map(_root, elements)))
    declared = {node.name for node in nodes if isinstance(node, c_ast.Decl)}
    varying = {*changed, *indexed, *declared}

    always_run = list(step.exprs) if isinstance(step, c_ast.ExprList) else [step]
    if not any(isinstance(node, c_ast.Continue) for node in nodes):
        always_run += (body.block_items or []) if isinstance(body, c_ast.Compound) else [body]
    stepped = {
        name
        for name, amount in filter(None, map(_step, always_run))
        if changed[name] == 1 and name not in declared and _is_invariant(amount, varying)
    }

    leaves_early = any(isinstance(node, c_ast.Break | c_ast.Return) for node in nodes)
    test = None if leaves_early else _test(condition, stepped, varying)
    return LoopVariables(frozenset(changed), frozenset(indexed), frozenset(stepped), test)


def _test(condition: c_ast.Node | None, stepped: set[str], varying: set[str]) -> LoopTest | None:
    if not isinstance(condition, c_ast.BinaryOp) or condition.op not in _MIRRORED:
        return None
    as_written = (condition.left, condition.op, condition.right)
    mirrored = (condition.right, _MIRRORED[condition.op], condition.left)
    for counter, comparison, bound in (as_written, mirrored):
        if (
            isinstance(counter, c_ast.ID)
            and counter.name in stepped
            and _is_invariant(bound, varying)
        ):
            return LoopTest(counter.name, comparison, bound)
    return None


def _is_invariant(expression: c_ast.Node, varying: set[str]) -> bool:
    """Whether an expression has the same value in every iteration."""
    for node in _subtree(expression):
        match node:
            case c_ast.ArrayRef() | c_ast.Assignment() | c_ast.UnaryOp(op="*"):
                return False
            case c_ast.ID() if node.name in varying:
                return False
            case c_ast.FuncCall() if not str(node.name.name).startswith(_PURE_FUNCTIONS):
                return False
    return True


def _subtree(node: c_ast.Node) -> Iterator[c_ast.Node]:
    yield node
    for child in node:
        yield from _subtree(child)


def _target(node: c_ast.Node) -> c_ast.Node | None:
    """What a node assigns, or may assign through its address."""
    if isinstance(node, c_ast.Assignment):
        return node.lvalue
    if isinstance(node, c_ast.UnaryOp) and node.op.endswith(("++", "--", "&")):
        return node.expr
    return None


def _root(node: c_ast.Node) -> str | None:
    while isinstance(node, c_ast.ArrayRef | c_ast.StructRef):
        node = node.name
    return node.name if isinstance(node, c_ast.ID) else None


def _step(statement: c_ast.Node | None) -> tuple[str, c_ast.Node] | None:
    """Return the variable and the increment of ``i++``, ``i += s`` or ``i = i + s``."""
    match statement:
        case c_ast.UnaryOp(op="++" | "--" | "p++" | "p--", expr=c_ast.ID(name=name)):
            return name, c_ast.Constant("int", "1")
        case c_ast.Assignment(op="+=" | "-=", lvalue=c_ast.ID(name=name)):
            return name, statement.rvalue
        case c_ast.Assignment(
            op="=", lvalue=c_ast.ID(name=name), rvalue=c_ast.BinaryOp(op="+" | "-") as total
        ):
            if isinstance(total.left, c_ast.ID) and total.left.name == name:
                return name, total.right
    return None
