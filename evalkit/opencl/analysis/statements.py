"""Interpreting declarations, branches and calls.

A work item that executes ``break``, ``continue`` or ``return`` is inactive until the jump's target.
"""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
from pycparser import c_ast

from evalkit.opencl.analysis.built_ins import call_built_in
from evalkit.opencl.analysis.expressions import Expressions
from evalkit.opencl.analysis.values import Reason, Value
from evalkit.opencl.analysis.work_items import WorkItems
from evalkit.opencl.c_types import Array, CType, Pointer, is_scalar
from evalkit.opencl.launch import KernelLaunch
from evalkit.opencl.source import SPACES, Program


@dataclass
class JumpTarget:
    """The target of ``break``, ``continue`` or ``return``, and the work items that jumped to it.

    ``unknown_because`` is set if it is not known which work items jumped.
    """

    kind: type
    depth: int
    arrived: np.ndarray | None = None
    unknown_because: Reason | None = None
    value: Value | None = None
    type: CType | None = None


class Statements(Expressions):
    def __init__(self, program: Program, launch: KernelLaunch, items: WorkItems) -> None:
        super().__init__(program, launch, items)
        self.functions: dict[str, c_ast.FuncDef] = {}
        self.jump_targets: list[JumpTarget] = []
        self.no_items = np.zeros_like(self.counts.active)

    def loop(self, node: c_ast.For | c_ast.While | c_ast.DoWhile) -> None:
        raise NotImplementedError

    def run(self, node: c_ast.Node | None) -> None:
        if node is None or not self.counts.share:
            return
        match node:
            case c_ast.Compound():
                with self.block():
                    for statement in node.block_items or ():
                        self.run(statement)
            case c_ast.Decl():
                self._declare(node)
            case c_ast.DeclList():
                for declaration in node.decls:
                    self.run(declaration)
            case c_ast.If():
                self._branch(node)
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                with self.block():
                    self.loop(node)
            case c_ast.Switch():
                self._switch(node)
            case c_ast.Break() | c_ast.Continue() | c_ast.Return():
                self._jump(node)
            case c_ast.Typedef():
                self.types[node.name] = self.type_of(node)
            case c_ast.FuncDef():
                self.functions[node.decl.name] = node
            case c_ast.Label():
                self.run(node.stmt)
            case c_ast.Goto():
                self.fail(node, "`goto` cannot be counted. Write it with `if`, a loop or `return`.")
            case c_ast.EmptyStatement() | c_ast.Pragma() | c_ast.StaticAssert():
                pass
            case _:
                self.evaluate(node)

    def call(self, node: c_ast.FuncCall) -> Value:
        if not isinstance(node.name, c_ast.ID):
            self.fail(node, "only a function can be called.")
        name = node.name.name
        arguments = [self.evaluate(part) for part in node.args or ()]
        if name not in self.functions:
            return call_built_in(self, node, name, arguments)
        if node in self.callers:
            self.fail(node, f"`{name}` calls itself, which OpenCL does not allow.")
        outer = self.callers
        self.callers = (*outer, node)
        result = self.enter(self.functions[name], arguments, node)
        self.callers = outer
        return result

    def parameters(self, function: c_ast.FuncDef) -> list[tuple[c_ast.Decl, CType]]:
        """Each parameter's declaration and type. An array is passed as a pointer."""
        found: list[tuple[c_ast.Decl, CType]] = []
        for part in getattr(function.decl.type, "args", None) or ():
            if isinstance(part, c_ast.Decl):
                kind = self.type_of(part)
                found.append((part, Pointer(kind.target) if isinstance(kind, Array) else kind))
        return found

    def enter(self, function: c_ast.FuncDef, arguments: list[Value], caller: c_ast.Node) -> Value:
        """Run a function's body, and give what it returns."""
        parameters = self.parameters(function)
        kind = self.type_of(function.decl.type.type)
        if len(parameters) != len(arguments):
            name = function.decl.name
            self.fail(caller, f"`{name}` takes {len(parameters)} arguments, not {len(arguments)}.")

        outer_scope = self.scope
        outer_targets = self.jump_targets
        active = self.counts.active
        self.scope = ChainMap({}, outer_scope.maps[-1])
        self.jump_targets = []
        for (parameter, its_kind), argument in zip(parameters, arguments, strict=True):
            self.scope[parameter.name] = self.allocate(parameter.name, its_kind)
            self.store(parameter, self.address_of(self.scope[parameter.name]), argument)
        with self.jump_target(c_ast.Return) as target:
            target.type = kind
            self.run(function.body)
        self.scope = outer_scope
        self.jump_targets = outer_targets
        self.counts.activate(active)
        if target.unknown_because or not target.value:
            return self.unknown(kind, target.unknown_because or "a function that returns nothing")
        return target.value

    @contextmanager
    def block(self) -> Iterator[None]:
        self.scope = self.scope.new_child()
        yield
        self.scope = self.scope.parents

    @contextmanager
    def jump_target(self, kind: type) -> Iterator[JumpTarget]:
        """Make the block's end the target of one kind of jump. Items that jumped resume there."""
        target = JumpTarget(kind, len(self.unknown_branches))
        self.jump_targets.append(target)
        yield target
        self.jump_targets.pop()
        self.rejoin(target.arrived)

    def rejoin(self, others: np.ndarray | None) -> None:
        if others is not None:
            self.counts.activate(self.counts.active | others if self.counts.share else others)

    def _declare(self, node: c_ast.Decl) -> None:
        if isinstance(node.type, c_ast.FuncDecl):
            return
        listed = len(node.init.exprs) if isinstance(node.init, c_ast.InitList) else 0
        kind = self.type_of(node, listed)
        if node.name is None:
            return
        memory = self.allocate(node.name, kind)
        self.scope[node.name] = memory
        if node.init:
            self.store(node, self.address_of(memory), self.initial(node.init, kind))
        space = space_of(node)
        holds_pointers = isinstance(kind.target if isinstance(kind, Array) else kind, Pointer)
        if not holds_pointers and not (space == "constant" and is_scalar(kind)):
            memory.space = space

    def _branch(self, node: c_ast.If) -> None:
        self.branches += 1
        condition = self.evaluate(node.cond)
        outer = self.counts.active
        holds = self.truth(condition)
        if holds is None:
            cause = self.describe_unknown(node, "a branch", condition.reason)
            self.note(node, f"{cause}: every work item is counted on both sides.")
        with self.in_unknown_branch(condition.reason) if holds is None else nullcontext():
            self.counts.activate(outer if holds is None else holds)
            self.run(node.iftrue)
            after = self.counts.active
            self.counts.activate(outer if holds is None else outer & ~holds)
            self.run(node.iffalse)
        self.rejoin(after)

    def _switch(self, node: c_ast.Switch) -> None:
        self.branches += 1
        chosen = self.evaluate(node.cond)
        outer = self.counts.active
        cases = [case for case in node.stmt if isinstance(case, c_ast.Case | c_ast.Default)]
        labels = {
            case: self.evaluate(case.expr).data for case in cases if isinstance(case, c_ast.Case)
        }
        known = chosen.data is not None and all(label is not None for label in labels.values())
        if not known:
            cause = self.describe_unknown(node, "a switch", chosen.reason)
            self.note(node, f"{cause}: every work item is counted in every case.")
        entering = {
            case: outer & (chosen.data == label) if known else outer
            for case, label in labels.items()
        }
        others = outer & ~np.any([self.no_items, *entering.values()], axis=0) if known else outer
        self.counts.count({"logic": 1})
        self.counts.activate(self.no_items)
        with (
            self.block(),
            nullcontext() if known else self.in_unknown_branch(chosen.reason),
            self.jump_target(c_ast.Break),
        ):
            for case in cases:
                self.rejoin(entering.get(case, others))
                for statement in case.stmts or ():
                    self.run(statement)
        has_default = len(labels) < len(cases)
        if not has_default:
            self.rejoin(others)

    def _jump(self, node: c_ast.Break | c_ast.Continue | c_ast.Return) -> None:
        keyword = type(node).__name__.lower()
        matching = [target for target in self.jump_targets if isinstance(node, target.kind)]
        if not matching:
            self.fail(node, f"`{keyword}` is outside any loop.")
        target = matching[-1]
        active = self.counts.active
        if target.depth < len(self.unknown_branches):
            target.unknown_because = self.unknown_branches[-1]
            self.note(node, f"what follows this `{keyword}` is counted as if it were never taken.")
        if isinstance(node, c_ast.Return) and node.expr and target.type:
            value = self.convert(self.evaluate(node.expr), target.type)
            if target.value:
                value = self.merge(node, active, value, target.value)
            target.value = value
        target.arrived = active if target.arrived is None else target.arrived | active
        self.counts.activate(self.no_items)


def space_of(declaration: c_ast.Decl) -> str:
    return next((SPACES[word] for word in declaration.quals if word in SPACES), "private")
