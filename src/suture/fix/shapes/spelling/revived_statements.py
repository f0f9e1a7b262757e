"""A statement that did nothing starts to work, at the place where it happens to stand."""

from __future__ import annotations

import ast
import re
import statistics
from collections.abc import Iterator

from suture.core.facets import Facet
from suture.evidence.facets import facets
from suture.fix.proposal import Proposal
from suture.fix.shapes import run_order
from suture.fix.shapes.mode_users import only_stock_layers, samplers
from suture.fix.shapes.old_names import respelling
from suture.fix.shapes.program import LARGEST_EXACT, SHOWN, Program
from suture.fix.shapes.rate_users import rate_uses
from suture.fix.shapes.spelling import freezing
from suture.fix.shapes.writes import varying_names
from suture.source import uses
from suture.source.files import Source
from suture.source.loops import loops_around
from suture.source.syntax import LOOPS, enclosing, last_name, names_in, scope_of, statement_of

_STEP_CALLS = ("zero_grad", "backward", "step")
_WITH_ONE_MEANING = {"cuda", "item", "parameters", "is_available", "GradientTape"}
_WITH_ONE_MEANING |= {"no_grad", "enable_grad", "inference_mode"}
_KEEP_THE_VALUES = ("float", "double", "squeeze", "unsqueeze", "flatten")
_OF_THE_SHAPE = {".shape", ".size", ".device", ".dtype", "len()", "print()"}
_OF_A_MEAN_LOSS = {*SHOWN, ".backward", "backward()", "scale()", ".item", "float()", uses.COMPARED}
_COUNTS_STEPS = re.compile(r"len\(|steps|iters|updates|Cycl", re.IGNORECASE)
_DEAD_RATE = 0.01  # as a share of the highest


def misspelled(proposal: Proposal) -> Iterator[str]:
    yield from respelling(proposal)
    if proposal.finding.details.intended in freezing.FLAGS:
        yield from freezing.doubts(proposal)


def no_effect(proposal: Proposal) -> Iterator[str]:
    program = Program(proposal)
    for source, statement in proposal.old_statements:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as tensor, method), arguments) as call):
                text = ast.unparse(call)
                is_moved = method == "cuda" or (method == "to" and "device" in text)
                if method == "squeeze" and text.endswith("()"):
                    yield "`squeeze` with no axis would also drop that of a batch of one"
                if not is_moved or len(arguments) > 1 or "dtype" in text:
                    yield from _kept_result(proposal, program, source, tensor, method)
            case _:
                yield from freezing.doubts(proposal)


def _kept_result(
    proposal: Proposal, program: Program, source: Source, tensor: ast.Name, method: str
) -> Iterator[str]:
    """The values stay the same, and one call takes them."""
    if method not in _KEEP_THE_VALUES:
        yield f"`{method}` may lose or reorder values of `{tensor.id}`"
    ranges = (
        (node.low, node.high) for node in proposal.last.graph.nodes.values() if not node.inputs
    )
    if method == "float" and any(abs(end or 0) > LARGEST_EXACT for both in ranges for end in both):
        yield "an input has large values, whose last digits float32 would lose"
    scope, is_looped = scope_of(source, tensor), loops_around(source, tensor)
    readers = [
        use
        for use in program.uses(program.stores(source, tensor))
        if use.value is not tensor and use.how not in _OF_THE_SHAPE
        if scope_of(use.source, use.value) is not scope
        or run_order.is_before(tensor, use.value)
        or (is_looped and tensor.id not in varying_names(is_looped[0]))
    ]
    for index, use in enumerate(readers):
        if index or not isinstance(use.node, ast.Call):
            yield program.counts_on(use.source, use.node, f"`{tensor.id}` as it was")


def class_as_object(proposal: Proposal) -> Iterator[str]:
    """A loss is made with its default reduction, which suits only one that has no other terms."""
    program, details = Program(proposal), proposal.finding.details
    if last_name(details.node).endswith("Loss"):
        calls = [use.result for use in program.uses([(details.source, details.node)])]
        losses = program.uses(calls, {".detach", ".cpu"})
        losses = [use for use in losses if not _is_added_to_a_total(use)]
        yield from program.only(losses, _OF_A_MEAN_LOSS, "a loss for each row, or their sum")


def _is_added_to_a_total(use: uses.Use) -> bool:
    total = getattr(use.node, "target", None)
    return total is not None and f"{ast.unparse(total)}.backward" not in use.source.text


def not_called(proposal: Proposal) -> Iterator[str]:
    program, details = Program(proposal), proposal.finding.details
    source, method = details.source, details.function
    if method.attr in ("eval", "train"):
        yield from _mode(proposal, program, source, method)
    elif method.attr == "step" and proposal.has_changed(Facet.RATE) and _trained(proposal):
        yield from _schedule(proposal, program, source, method)
    elif method.attr in _STEP_CALLS:
        yield from _in_the_step(program, source, method)
    elif method.attr not in _WITH_ONE_MEANING:
        yield f"nothing shows that `{method.attr}` belongs at this place"


def _trained(proposal: Proposal) -> bool:
    return bool(proposal.before.derived(facets).trained) and not proposal.has_changed(Facet.TRAINED)


def _schedule(
    proposal: Proposal, program: Program, source: Source, method: ast.Attribute
) -> Iterator[str]:
    for owner, other in program.attributes(method.attr):
        if other is not method and last_name(other.value) == last_name(method.value):
            yield program.counts_on(owner, other, "being the only step of the schedule")
    yield from rate_uses(program)
    loops = run_order.loops_repeating(program, source, method)
    made = (value for _, value in program.values_behind(source, method.value))
    if len(loops) > 1 and not any(map(_COUNTS_STEPS.search, map(ast.unparse, made))):
        yield "the schedule would move with each batch, and nothing shows that it counts batches"
    for optimiser in proposal.last.derived(facets).optimisers:
        rates = list(optimiser.rates.values())
        if rates and statistics.median(rates) < _DEAD_RATE * max(rates):
            yield "the rate would soon be almost 0, so the schedule may count in another unit"


def _in_the_step(program: Program, source: Source, method: ast.Attribute) -> Iterator[str]:
    """One loop clears, takes gradients and steps, in that order and each as often as the next."""
    yield from program.none_of(
        program.attributes("grad", "register_hook"), "the gradients as they are"
    )
    loops = run_order.loops_repeating(program, source, method)
    if not loops:
        yield f"no loop repeats this `{method.attr}`"
        return
    calls = list(_step_calls(program, *loops[0], ()))
    places = [index for index, (node, _) in enumerate(calls) if node is method]
    tests = calls[places[0]][1] if places else ()
    cycle = [*calls[places[0] + 1 :], *calls[: places[0]]] if len(places) == 1 else []
    names = [node.attr for node, _ in cycle]
    if method.attr == "zero_grad":
        is_plain = names[-1:] == ["step"] and cycle[-1][1] == tests and "zero_grad" not in names
    elif method.attr == "step":
        is_plain = names[-1:] == ["backward"] and "step" not in names
        is_plain &= all(other == tests for node, other in cycle if node.attr == "zero_grad")
    else:
        is_plain = [name for name in names if name != "backward"][:1] == ["step"]
        is_plain &= names[-1:] != ["backward"]
    if not is_plain:
        yield f"the calls around this `{method.attr}` are not those of one plain step"


def _step_calls(
    program: Program, source: Source, code: ast.AST, tests: tuple[ast.AST, ...], depth: int = 3
) -> Iterator[tuple[ast.Attribute, tuple[ast.AST, ...]]]:
    """In the order in which they run, each with the branches and loops around it."""
    for child in ast.iter_child_nodes(code):
        inside = (*tests, child) if isinstance(child, (ast.If, *LOOPS)) else tests
        yield from _step_calls(program, source, child, inside, depth)
        if isinstance(child, ast.Attribute) and child.attr in _STEP_CALLS:
            if "sched" not in last_name(child.value).lower():
                yield child, tests
        elif isinstance(child, ast.Call) and last_name(child) not in _STEP_CALLS and depth:
            for owner, function in program.definitions(source, child.func):
                yield from _step_calls(program, owner, function, tests, depth - 1)


def _mode(
    proposal: Proposal, program: Program, source: Source, method: ast.Attribute
) -> Iterator[str]:
    yield from only_stock_layers(program)
    own = {use.node for use in program.uses(program.behind(source, method.value), {".to"})}
    if method.attr == "train":
        for owner, other in program.attributes("eval"):
            if other not in own and last_name(other.value) not in proposal.model_names:
                yield program.counts_on(owner, other, "that part staying in evaluation mode")
        return
    yield from samplers(program, source, method)
    loops = run_order.loops_repeating(program, source, method)
    if not loops and _is_frozen(program, source, method):
        return
    switches = {node for node in own if getattr(node, "attr", "") == "train"}
    for owner, block in (*loops, *run_order.later(program, source, method)):
        code = {node for _, node in program.reached(owner, block)}
        if program.trains(owner, block) and code.isdisjoint(switches):
            yield f"{program.where(owner, block)} may then train in evaluation mode"


def _is_frozen(program: Program, source: Source, method: ast.Attribute) -> bool:
    """Whether a statement above it freezes the same module."""
    flags = program.attributes("requires_grad", "requires_grad_")
    blocks = (
        enclosing(s, flag, ast.For) or statement_of(s, flag) for s, flag in flags if s is source
    )
    return any(
        last_name(method.value) in names_in(block) and "False" in ast.unparse(block)
        for block in blocks
        if block is not None and run_order.is_before(block, method)
    )
