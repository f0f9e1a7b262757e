"""An export is made to equal its model. The model itself must go on to compute the same."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.evidence.process import Process
from suture.fix.proposal import Proposal
from suture.fix.shapes import batch_statistics, run_order, where_arms
from suture.fix.shapes.mode_users import only_stock_layers, samplers
from suture.fix.shapes.old_names import respelling
from suture.fix.shapes.program import Program
from suture.fix.shapes.sites import model_calls
from suture.fix.shapes.writes import changing
from suture.probe.evidence.training import Backward
from suture.rules.exporting.helpers.exporter_edits import export_call
from suture.source import uses
from suture.source.files import Source
from suture.source.names import assigned_value
from suture.source.syntax import (
    call_argument,
    last_name,
    names_in,
    own_nodes,
    receiver,
    scope_of,
    statement_of,
)

# These make a new tensor of one value, which no later write can change.
_REDUCTIONS = {"max", "min", "amax", "amin", "mean", "sum", "std", "var", "norm", "median"}
_CAUSAL_MASK = "generate_square_subsequent_mask"
_TAKES_A_TENSOR = {uses.COMPUTED, uses.COMPARED, "clamp()", "print()", uses.RETURNED}


def doubts(proposal: Proposal) -> Iterator[str]:
    """For the edits that keep a branch, a size or a value, or that choose another exporter."""
    program = Program(proposal)
    yield from respelling(proposal)
    yield from where_arms.doubts(proposal, _has_gradient(proposal))
    if "where" in proposal.added:
        return
    for source, node, _ in proposal.edited_nodes:
        match node:
            case ast.Call(ast.Attribute(operand, "item")):
                yield from _kept_in_the_graph(program, source, node, operand)
            case ast.Call(args=[operand]) if last_name(node) in ("float", "int", "sqrt"):
                yield from _kept_in_the_graph(program, source, node, operand)
    if any(word.endswith("is_causal") for word in proposal.added) and "True" in proposal.added:
        for source, statement in proposal.old_statements:
            names = (node for node in own_nodes(statement) if isinstance(node, ast.Name))
            masks = [n for n in names if _CAUSAL_MASK in names_in(assigned_value(source, n))]
            yield from changing(program, [(source, each) for each in masks])


def _lines_with_gradient(process: Process) -> set[tuple[str, int]]:
    """Those on which training computed something from the weights."""
    end = max((backward.end for backward in process.all(Backward)), default=0)
    sites = (process.graph[number].site for number in process.graph.from_weights if number < end)
    return {(site.file, site.line) for site in sites if site}


def _has_gradient(proposal: Proposal) -> bool:
    lines = _lines_with_gradient(proposal.before)
    return any(
        (source.path, getattr(node, "lineno", 0)) in lines
        for source, statement in proposal.old_statements
        for node in ast.walk(scope_of(source, statement))
    )


def frozen_read(proposal: Proposal) -> Iterator[str]:
    """A statistic of a whole batch, or a guess at an input's scale, may be better off frozen."""
    yield from doubts(proposal)
    frozen, process = proposal.finding.details, proposal.before
    trained_on = [given for given, _ in _shapes_in_training(process)]
    for each in frozen.reads if process.all(Backward) else ():
        shapes = [frozen.export.examples[index].shape or [] for index in each.read.values]
        source, syntax = each.where.source, each.where.syntax
        if not any(shapes) or source is None or syntax is None:
            continue
        place = Program(proposal).where(source, syntax)
        if proposal.finding.rule == "frozen-value":
            if any(len(shape) > 1 and shape[0] != 1 for shape in (*shapes, *trained_on)):
                yield f"{place} may measure several rows together, perhaps to calibrate the file"
            continue
        nodes = own_nodes(statement_of(source, syntax) or syntax)
        values = [assigned_value(source, node) for node in nodes if isinstance(node, ast.expr)]
        lines = {(source.path, value.lineno) for value in values}
        if lines.isdisjoint(_lines_with_gradient(process)):
            yield f"{place} guesses from the input's values, which may be wrong for other inputs"


def _shapes_in_training(process: Process) -> list[tuple[list[int | None], list[int | None]]]:
    """Those of the first input and the first output, for each watched call of a model."""
    end = max((backward.end for backward in process.all(Backward)), default=0)
    return [
        (process.graph[call.inputs[0]].shape or [], process.graph[call.outputs[0]].shape or [])
        for call in model_calls(process)
        if call.first < end and call.inputs and call.outputs
    ]


def _kept_in_the_graph(
    program: Program, source: Source, read: ast.Call, operand: ast.expr
) -> Iterator[str]:
    """A Python number becomes a tensor: one that is not rounded, shared or differentiated."""
    text = f"`{ast.unparse(read)}` ({program.where(source, read)})"
    found = program.uses([(source, read)])
    user = source.parents[read]
    target = user.targets[0] if isinstance(user, ast.Assign) else None
    if isinstance(target, ast.Attribute):
        yield f"{text} is kept on the model, perhaps for later calls"
    stores = program.stores(source, target) if target else []
    if any(isinstance(owner.parents[store], ast.AugAssign) for owner, store in stores):
        yield f"{text} is added to, which would then change a tensor in place"
    if _is_a_size(source, operand):
        return
    if last_name(read) == "int":
        yield f"{text} may round a fraction, which the edit would not"
    value = assigned_value(source, operand)
    is_reduced = isinstance(value, ast.Call) and last_name(value) in _REDUCTIONS
    if not (is_reduced or isinstance(value, ast.BinOp)):
        yield f"{text} copies a value, and the edit would keep a view of it"
    if (source.path, value.lineno) in _lines_with_gradient(program.process):
        yield f"{text} stops a gradient, which the edit would let through"
    yield from program.only(found, _TAKES_A_TENSOR, "a Python number")


def _is_a_size(source: Source, value: ast.expr, is_whole: bool = False) -> bool:
    """Whether it is a size, or sums and products of sizes and whole numbers, or one quotient."""
    match assigned_value(source, value):
        case ast.BinOp(left, ast.Div(), _):
            return not is_whole and _is_a_size(source, left, True)
        case ast.BinOp(left, ast.Add() | ast.Mult() | ast.FloorDiv() | ast.Sub(), right):
            return _is_a_size(source, left, True) and _is_a_size(source, right, True)
        case ast.Constant(value=int()):
            return True
        case ast.Subscript(value=sizes):
            return last_name(sizes) in ("shape", "size")
        case ast.Call() as call:
            return last_name(call) in ("size", "len", "numel")
    return False


def in_evaluation_mode(proposal: Proposal) -> Iterator[str]:
    program = Program(proposal)
    found = export_call(program.process, proposal.finding.details.export)
    assert found is not None and found.model is not None
    source, call = found
    yield from only_stock_layers(program)
    yield from samplers(program, source, call)
    export = proposal.finding.details.export
    if any("Norm" in kind for kind in export.training):
        yield from batch_statistics.doubts(program, {export.layer})
    code = {node for _, node in run_order.code_after(program, source, call)}
    for use in program.uses(program.behind(source, found.model)):
        if use.node in code and use.how in (".eval", ".train", "trace()", "export()", "script()"):
            yield program.counts_on(use.source, use.node, "this export being in training mode")
    for owner, statement in run_order.later(program, source, call):
        if program.trains(owner, statement):
            yield f"{program.where(owner, statement)} may then train in evaluation mode"
    for option in ("training", "check_trace"):
        if call_argument(call, option) is not None:
            yield f"the export is given `{option}`, so random outputs may be meant"


def dynamic_axis(proposal: Proposal) -> Iterator[str]:
    """The axis is that of the batch, or training itself had several sizes on it."""
    process, sizes = proposal.before, proposal.finding.details.sizes
    if len(sizes) > 1:
        yield "several axes have another size, so the input may be laid out in another way"
    shapes = _shapes_in_training(process)
    for axis in sizes if shapes else ():
        is_the_batch = axis == 0 and all(given[:1] == made[:1] for given, made in shapes)
        if not is_the_batch and len({tuple(given[axis : axis + 1]) for given, _ in shapes}) < 2:
            yield f"training had one size on axis {axis}, so what the file is fed may be wrong"


def model_itself(proposal: Proposal) -> Iterator[str]:
    """The call that is exported by mistake only runs the model, on inputs as they are."""
    program = Program(proposal)
    for source, argument, text in proposal.edited_nodes:
        call = assigned_value(source, argument)
        if not isinstance(call, ast.Call) or text.endswith(".module"):
            continue
        model = receiver(call) if last_name(call) in ("forward", "state_dict") else call.func
        if last_name(call) == "predict" or call.keywords:
            yield program.counts_on(source, call, "more than a plain call of the model")
        examples = proposal.finding.details.export.examples
        if examples and last_name(call) != "state_dict" and len(call.args) > len(examples):
            yield program.counts_on(source, call, "an argument that the example lacks")
        if call is not argument and len(program.stores(source, model)) > 1:
            yield f"`{ast.unparse(model)}` is set more than once, and may be another model by then"


def scriptable(proposal: Proposal) -> Iterator[str]:
    """A global that the constructor now stores is a constant."""
    details = proposal.finding.details
    if isinstance(details.where.syntax, ast.Name) and "self" in proposal.added:
        read = details.where.source, details.where.syntax
        yield from changing(Program(proposal), [read])
