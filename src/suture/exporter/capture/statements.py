"""Executes statements. A condition that is not known at capture time becomes an If or a Loop."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, singledispatch
from typing import Any

import torch

from suture.exporter import progress
from suture.exporter.capture import calls, expressions, handlers, iteration, operations, subscripts
from suture.exporter.capture.frames import CAUGHT, EXITS, RESULT, RETURNED, SKIPPING, STOPPED, Frame
from suture.exporter.capture.generators import Generator
from suture.exporter.errors import Site, Unsupported
from suture.exporter.merge import lists
from suture.exporter.merge.branches import branch, branch_over_options, record_site
from suture.exporter.merge.loops import trace_loop
from suture.exporter.merge.values import DynamicSegment, GuardedUnion
from suture.exporter.trace.builder import builder, mark_eager_error, untraced
from suture.exporter.trace.symbols import negate

UNROLL_LIMIT = 64
"""A loop with more iterations than this becomes an ONNX Loop, even when its count is fixed."""
UNROLL_LIMIT_WITH_EXIT = 8
"""The same for a loop that the input can end early, where each iteration needs its own If."""
UNROLL_LIMIT_UNBOUNDED = 512
"""The same for a `while` or `itertools.count` loop whose condition stays known to be true."""
UNROLL_LIMIT_FALLBACK = 256
"""A fixed loop whose body cannot be traced as an ONNX Loop is unrolled up to this count."""


@contextmanager
def active_frame(frame: Frame) -> Iterator[None]:
    g = builder()
    g.stack.append(frame)
    try:
        yield
    finally:
        g.stack.pop()


def execute(body: list[ast.stmt], frame: Frame) -> None:
    """Execute a block. After a conditional exit, the rest of it runs inside a branch."""
    for position, node in enumerate(body):
        rest = body[position + 1 :]
        frame.at(node)
        progress.check(builder().site)
        try:
            if isinstance(node, ast.If):
                rest = _if(node, rest, frame)
            else:
                _statement(node, frame)
        except (Exception, Unsupported) as error:
            record_site(error)
            raise
        if not rest:
            return
        if frame.variables[SKIPPING] is not False:
            go_on = partial(handlers.execute_arm, partial(_continue_block, rest, frame), frame)
            branch(frame.variables[SKIPPING], _nothing, go_on)
            return


def _nothing() -> None:
    pass


def resume(body: list[ast.stmt], frame: Frame) -> None:
    """Clear the exit flags, and execute `body`."""
    frame.variables.update(dict.fromkeys(EXITS, False))
    execute(body, frame)


def _continue_block(body: list[ast.stmt], frame: Frame) -> None:
    frame.variables.pop(RESULT, None)  # On this path nothing has been returned yet.
    resume(body, frame)


def _always_exits(body: list[ast.stmt]) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return _always_exits(last.body) and _always_exits(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue)


def _if(node: ast.If, rest: list[ast.stmt], frame: Frame) -> list[ast.stmt]:
    """Execute `node`, and return the statements after it that have not been executed yet."""
    condition = expressions.evaluate_condition(node.test, frame)
    then, otherwise = node.body, node.orelse
    if isinstance(condition, bool):
        execute(then if condition else otherwise, frame)
        return rest
    # After a guard clause, the rest of the block belongs to the other arm.
    if _always_exits(then):
        otherwise, rest = otherwise + rest, []
    elif _always_exits(otherwise):
        then, rest = then + rest, []
    site = frame.at(node)
    must_raise = handlers.always_raises(then), handlers.always_raises(otherwise)
    try:
        branch(condition, _arm(then, frame), _arm(otherwise, frame), site, must_raise=must_raise)
    finally:
        frame.site = site  # A failed merge is reported at the `if`.
    return rest


def _arm(body: list[ast.stmt], frame: Frame) -> Callable[[], None]:
    return partial(handlers.execute_arm, partial(execute, body, frame), frame)


@singledispatch
def _statement(node: ast.stmt, frame: Frame) -> None:
    if not isinstance(node, ast.Pass):
        raise Unsupported(f"a {type(node).__name__} statement cannot be exported")


@_statement.register
def _expression(node: ast.Expr, frame: Frame) -> None:
    expressions.evaluate(node.value, frame)


@_statement.register
def _assign(node: ast.Assign, frame: Frame) -> None:
    value = expressions.evaluate(node.value, frame)
    for target in node.targets:
        expressions.assign(target, value, frame)


@_statement.register
def _annotated(node: ast.AnnAssign, frame: Frame) -> None:
    if node.value:
        expressions.assign(node.target, expressions.evaluate(node.value, frame), frame)


@_statement.register
def _augmented(node: ast.AugAssign, frame: Frame) -> None:
    load, store = expressions.accessors(node.target, frame)
    old = load()
    store(operations.binary(node.op, old, expressions.evaluate(node.value, frame), in_place=True))


@_statement.register
def _delete(node: ast.Delete, frame: Frame) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            owner, key = (expressions.evaluate(x, frame) for x in (target.value, target.slice))
            subscripts.delete_item(owner, key)
        elif isinstance(target, ast.Attribute):
            calls.call_native(delattr, expressions.evaluate(target.value, frame), target.attr)
        elif isinstance(target, ast.Name):
            frame.variables.pop(target.id, None)


@_statement.register
def _return(node: ast.Return, frame: Frame) -> None:
    value = expressions.evaluate(node.value, frame) if node.value else None
    if node.value and not frame.in_library:
        builder().last_return = frame.at(node)
    if not frame.outlives_return and not any(each.is_new for each in frame.generators):
        # Dead variables must not widen the other arm's in the merge.
        for name in [name for name in frame.variables if not name.startswith(CAUGHT)]:
            del frame.variables[name]
    frame.variables.update(dict.fromkeys(EXITS, True), **{RESULT: value})


@_statement.register
def _break(node: ast.Break, frame: Frame) -> None:
    frame.variables.update({SKIPPING: True, STOPPED: True})


@_statement.register
def _continue(node: ast.Continue, frame: Frame) -> None:
    frame.variables[SKIPPING] = True


@_statement.register
def _raise(node: ast.Raise, frame: Frame) -> None:
    if node.exc is None:
        raise
    error = expressions.evaluate(node.exc, frame)
    raise mark_eager_error(error() if isinstance(error, type) else error)


@_statement.register
def _assert(node: ast.Assert, frame: Frame) -> None:
    def fail() -> None:
        raise mark_eager_error(
            AssertionError(expressions.evaluate(node.msg, frame) if node.msg else "")
        )

    holds = expressions.evaluate_condition(node.test, frame)
    failing = partial(handlers.execute_arm, fail, frame)
    branch(holds, _nothing, failing, frame.at(node), must_raise=(False, True))


@_statement.register(ast.Global)
@_statement.register(ast.Nonlocal)
def _declare(node: ast.Global | ast.Nonlocal, frame: Frame) -> None:
    frame.declared.update(dict.fromkeys(node.names, type(node)))


@_statement.register(ast.Import)
@_statement.register(ast.ImportFrom)
def _import(node: ast.stmt, frame: Frame) -> None:
    names: dict[str, Any] = {}
    try:
        with untraced():
            exec(compile(ast.Module([node], []), frame.site.file, "exec"), frame.globals, names)
    except Exception as error:
        raise mark_eager_error(error) from None
    frame.variables.update(names)


@_statement.register
def _define(node: ast.FunctionDef, frame: Frame) -> None:
    function = expressions.make_closure(node, frame)
    for decorator in reversed(node.decorator_list):
        function = calls.call(expressions.evaluate(decorator, frame), function)
    frame.store(node.name, function)


_statement.register(ast.With, lambda node, frame: handlers.execute_with(node, frame))
_statement.register(ast.Try, lambda node, frame: handlers.execute_try(node, frame))


def _run_iteration(frame: Frame, body: Callable[[], None]) -> Any:
    """Run a loop's body once, and return whether the loop continues."""
    frame.variables.update(dict.fromkeys(EXITS, False))
    frame.variables.pop(RESULT, None)
    body()
    frame.variables[SKIPPING] = False
    return _loop_continues(frame)


def _loop_continues(frame: Frame) -> Any:
    g = builder()
    return g.symbols.wrap(negate(g.simplify(frame.variables[STOPPED])), bool)


def finish_loop(orelse: list[ast.stmt], frame: Frame) -> None:
    """Reset the exit flags after a loop, and run its `else` block unless it was left early."""

    def after_break() -> None:
        frame.variables.update(dict.fromkeys(EXITS, frame.variables[RETURNED]))

    if orelse:
        branch(frame.variables[STOPPED], after_break, partial(resume, orelse, frame))
    else:
        after_break()


@_statement.register
def _while(node: ast.While, frame: Frame) -> None:
    def check() -> Any:
        return builder().symbols.wrap(expressions.evaluate_condition(node.test, frame), bool)

    def step(_: Any) -> Any:
        return branch(
            _run_iteration(frame, partial(execute, node.body, frame)), check, lambda: False
        )

    site, continues = frame.site, check()
    for _ in range(UNROLL_LIMIT_UNBOUNDED):
        if lists.constant_if_known(continues) is not True:
            break
        continues = step(None)
    trace_loop(None, continues, step, site)
    finish_loop(node.orelse, frame)


@_statement.register
def _for(node: ast.For, frame: Frame) -> None:
    def body(item: Any) -> None:
        expressions.assign(node.target, item, frame)
        execute(node.body, frame)

    site, ran_ahead = frame.site, builder().ran_ahead
    earlier = len(ran_ahead)
    iterable = expressions.evaluate(node.iter, frame)
    generators = ran_ahead[earlier:]
    for_each(iterable, body, frame, site)
    for generator in generators:
        generator.check_inputs()
    finish_loop(node.orelse, frame)


def for_each(iterable: Any, body: Callable[[Any], None], frame: Frame, site: Site) -> None:
    """Run `body` for each item, unrolled or as an ONNX Loop."""
    if isinstance(iterable, GuardedUnion):
        branch_over_options(iterable, lambda option: for_each(option, body, frame, site))
        return

    def step(item: Any) -> Any:
        return _run_iteration(frame, partial(body, item))

    def step_in_segment(segment: DynamicSegment, index: Any) -> Any:
        return step(segment.at(index))

    def step_at_yield(item: Any) -> Any:
        with active_frame(frame):
            return step(item)

    if isinstance(iterable, Generator) and iterable.is_new:
        iterable.feed(step_at_yield)
    elif isinstance(iterable, itertools.count):
        first = next(iterable)
        stride = next(iterable) - first
        _counted_loop(None, lambda index: step(first + index * stride), frame, site)
    elif isinstance(iterable, range) and iterable:
        start, stride = iterable.start, iterable.step
        _counted_loop(len(iterable), lambda index: step(start + index * stride), frame, site)
    elif isinstance(iterable, torch.Tensor) and iterable.dim():
        rows = iteration.length(iterable)
        _counted_loop(rows, lambda index: step(subscripts.get_item(iterable, index)), frame, site)
    else:
        for item in iteration.iterate(iterable):
            if isinstance(item, DynamicSegment):
                trace_loop(
                    item.length, _loop_continues(frame), partial(step_in_segment, item), site
                )
            else:
                branch(_loop_continues(frame), partial(step, item), lambda: False)
            if _loop_continues(frame) is False:
                break


def _counted_loop(count: Any, step: Callable[[Any], Any], frame: Frame, site: Site) -> None:
    """Unroll a loop with a fixed count while that is cheap, and emit a Loop for the rest.

    A `count` of None means that the loop runs until its body ends it.
    """
    if count is not None and not isinstance(count, int):
        trace_loop(count, _loop_continues(frame), step, site)
        return

    def step_from(offset: int, index: Any) -> Any:
        return step(index + offset)

    g, may_emit_loop = builder(), True
    emitted = len(g.scope.block.nodes)
    for index in range(UNROLL_LIMIT_UNBOUNDED + 1 if count is None else count):
        continues = _loop_continues(frame)
        if continues is False:
            return
        if count is None:
            emit_loop = continues is not True or index == UNROLL_LIMIT_UNBOUNDED
        else:
            limit = UNROLL_LIMIT if continues is True else UNROLL_LIMIT_WITH_EXIT
            emit_loop = (
                may_emit_loop and count - index > limit and len(g.scope.block.nodes) > emitted
            )
        if emit_loop:
            try:
                rest = None if count is None else count - index
                trace_loop(rest, continues, partial(step_from, index), site)
                return
            except Unsupported:
                if count is None or count > UNROLL_LIMIT_FALLBACK:
                    raise
                may_emit_loop = False  # The body needs a plain index.
        branch(continues, partial(step, index), lambda: False)
