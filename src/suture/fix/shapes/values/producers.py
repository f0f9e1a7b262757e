"""Follows a tensor back through the source, to the operations that prepare it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.fix.shapes.call_graph import FORWARD, is_of_a_framework
from suture.fix.shapes.values.edited_tensors import EditedTensors
from suture.fix.shapes.values.tensor_uses import Flow, bindings
from suture.fix.shapes.values.use_kinds import RUNS_A_MODEL, SAME_VALUES, number
from suture.source.files import Source
from suture.source.syntax import is_stored, last_name, receiver, scope_of
from suture.source.use_def import argument_definition, function_taking, result_definitions
from suture.source.uses import Node, Use, calls_of

FILLS = re.compile(r"rand(n|int|om)?|(standard_)?normal|uniform|zeros|ones|integers")
_TAKES_ROWS = {"DataLoader", "tqdm", "iter", "next", "list", "split", "Subset", "random_split"}
_TAKES_ROWS |= {"long", "pin_memory", "batch", "shuffle", "prefetch", "cache", "take", "skip"}
_TUPLES = ("zip", "TensorDataset")


def producers(flow: Flow, source: Source, value: ast.AST) -> list[Node]:
    """The calls, operators and subscripts that a value may have passed through."""
    found: dict[Node, None] = {}
    waiting: list[tuple[Source, ast.AST, tuple[int, ...]]] = [(source, value, ())]
    seen = set()
    while waiting:
        source, node, items = waiting.pop()  # the positions in the tuples that it is unpacked from
        if (node, items) in seen or len(items) > 3:
            continue
        seen.add((node, items))
        match node:
            case ast.Name(ctx=ast.Load()):
                waiting += [(source, each, items) for each in bindings(source, node)]
                waiting += [(source, each, items) for each in _put_into(source, node)]
            case ast.arg() if function := function_taking(source, node):
                calls = _callers(flow, source, function)
                # `model.train()` is no call of the user's `train(model, loader)`.
                calls = [(s, call) for s, call in calls if call.args or call.keywords]
                given = (argument_definition(source, node, *call) for call in calls)
                waiting += [(each.source, each.node, items) for each in given]
            case ast.Name() | ast.Attribute() | ast.Tuple() if is_stored(node):
                parent = source.parents[node]
                if isinstance(parent, ast.Tuple):
                    waiting.append((source, parent, (*items, parent.elts.index(node))))
                elif isinstance(parent, ast.AugAssign):
                    found[source, parent] = None
                elif set_to := getattr(parent, "iter", None) or getattr(parent, "value", None):
                    waiting.append((source, set_to, items))
            case ast.Attribute(value=owner):
                stores = flow.members(source, node, ast.Store)
                waiting += [(*each, items) for each in stores or [(source, owner)]]
                found.update({} if stores else {(source, node): None})
            case ast.Tuple(elts=parts) | ast.Call(args=parts) if items and (
                isinstance(node, ast.Tuple) or last_name(node) in _TUPLES
            ):
                waiting += [(source, part, items[:-1]) for part in parts[items[-1] :][:1]]
            case ast.Call(args=[rows, *_]) if items and last_name(node) == "enumerate":
                waiting += [(source, rows, items[:-1])] if items[-1] else []
            case ast.Call() if results := _results(flow, source, node):
                waiting += [(*each, items) for each in results]
            case ast.Call(func=called, args=arguments):
                found[source, node] = None
                is_function = receiver(node) is called or is_of_a_framework(source, node)
                inputs = arguments[:1] if is_function else [receiver(node)]
                if not FILLS.fullmatch(last_name(node)):
                    waiting += [(source, each, items) for each in inputs]
            case ast.BinOp(left=inner) | ast.Subscript(value=inner):
                found[source, node] = None
                waiting += [(source, inner, items), (source, getattr(node, "right", inner), items)]
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                found[source, node] = None
                waiting += [(source, part, items) for part in parts]
            case ast.ListComp(elt=part) | ast.Starred(value=part):
                waiting.append((source, part, items))
            case ast.IfExp(body=one, orelse=other):
                waiting += [(source, one, items), (source, other, items)]
            case ast.expr() if not isinstance(node, ast.Constant):
                found[source, node] = None
    return list(found)


def _callers(
    flow: Flow, source: Source, function: ast.FunctionDef
) -> list[tuple[Source, ast.Call]]:
    """A call of a model runs its `forward`."""
    owner = source.parents[function]
    if function.name not in FORWARD or not isinstance(owner, ast.ClassDef):
        return calls_of(flow.sources, source, function)
    runs = (use.result for use in flow.instance_uses(source, owner) if use.how in RUNS_A_MODEL)
    return [(s, call) for s, call in runs if isinstance(call, ast.Call)]


def _put_into(source: Source, read: ast.Name) -> Iterator[ast.expr]:
    """What the same function stores in a part of a variable, or appends to it."""
    for node in ast.walk(scope_of(source, read)):
        match node:
            case ast.Assign([ast.Subscript(ast.Name(name))], value) if name == read.id:
                yield value
            case ast.Call(ast.Attribute(ast.Name(name), "append"), [value]) if name == read.id:
                yield value


def _results(flow: Flow, source: Source, call: ast.Call) -> list[Node]:
    """What a function of the user's returns, or the items of a dataset's class."""
    if is_of_a_framework(source, call):
        return []
    results = []
    for owner, function in flow.nodes(ast.FunctionDef):
        named = owner.parents[function] if function.name == "__getitem__" else function
        if getattr(named, "name", "") == last_name(call):
            results += [(each.source, each.node) for each in result_definitions(owner, function)]
    return results


def keeps_each_example(node: ast.AST) -> bool:
    """Whether an operation only moves, converts or picks rows, or joins them into a batch."""
    match node:
        case ast.Subscript(slice=index):
            return not isinstance(index, ast.Tuple)
        case ast.Call() if last_name(node) in ("stack", "cat", "concatenate", "split"):
            axes = [k.value for k in node.keywords if k.arg in ("dim", "axis")] + node.args[1:2]
            return all(number(axis) == 0 for axis in axes)
        case ast.Call(args=[size]) if last_name(node) == "unsqueeze":
            return number(size) == 0
    return last_name(node) in SAME_VALUES | _TAKES_ROWS


def prepared_alike(edited: EditedTensors, calls: list[Use]) -> Iterator[str]:
    """A doubt for each step that prepares the input of only some calls of a model."""
    steps: dict[ast.AST, list[Node]] = {}
    for call in calls:
        given = getattr(call.node, "args", [])[:1]
        steps[call.node] = [step for each in given for step in producers(edited, call.source, each)]
    written = edited.written()
    spelled = [{_without_input(node) for _, node in each} for each in steps.values()]
    for source, node in (step for each in steps.values() for step in each):
        is_shared = all(_without_input(node) in each for each in spelled)
        is_new = (source, node) in written or isinstance(node, (ast.List, ast.Tuple))
        if not (is_shared or is_new or keeps_each_example(node) or _is_made_up(node)):
            yield edited.has(source, node, "another call of the model lacks that step")


def _without_input(node: ast.AST) -> str:
    match node:
        case ast.BinOp(op=operator, right=operand) | ast.AugAssign(op=operator, value=operand):
            return f"{type(operator)} {ast.unparse(operand)}"
        case ast.Subscript(slice=index):
            return ast.unparse(index)
        case ast.Call(args=arguments, keywords=keywords):
            given = [*(each for each in arguments if number(each) is not None), *keywords]
            return f"{last_name(node)} {[*map(ast.unparse, given)]}"
    return ast.unparse(node)


def _is_made_up(node: ast.AST) -> bool:
    """Whether it fills a tensor in which the batch can only be the first axis."""
    if not isinstance(node, ast.Call) or not FILLS.fullmatch(last_name(node)):
        return False
    sizes = getattr(node.args[-1], "elts", node.args) if node.args else []
    return len(sizes) < 3 or number(sizes[0]) == 1
