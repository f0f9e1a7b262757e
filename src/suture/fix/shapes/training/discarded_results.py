"""A result that was thrown away: it becomes one more link in the model's only chain of layers."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.evidence.facets import facets
from suture.fix.proposal import Proposal
from suture.fix.shapes.mode_users import statistics_by_hand
from suture.fix.shapes.program import RepairedProgram
from suture.fix.shapes.sites import is_at
from suture.fix.shapes.training import gradient_cuts, new_weights
from suture.source.files import Source, span
from suture.source.loops import ancestors_in_scope
from suture.source.syntax import (
    call_argument,
    enclosing,
    function_name,
    is_of_self,
    last_name,
    names_in,
    scope_of,
    statement_of,
)
from suture.source.use_def import reads_of_value

# Between two layers, these keep the meaning of what they get.
_LINKS = re.compile(
    r"(leaky_?|[gpsr]|se)?e?lu|relu6|silu|mish|tanh|activation|dropout.*|.*norm.*", re.I
)
_LAYERS = re.compile(r"Linear|Dense|Conv\d[dD]")
_SAME_SHAPE = ("shape", "size", "device", "dtype", "len")
_JOINS = {"cat", "concat", "concatenate", "Concatenate", "stack", "Add", "add"}
_OF_ANY_PART = {"parameters", "named_parameters", "requires_grad_", "trainable", "to"}


def doubts_of_operation(proposal: Proposal) -> Iterator[str]:
    program, details = RepairedProgram(proposal), proposal.finding.details
    if details.operation == "masked_fill":
        if not _hides_the_right_places(program, details.source, details.call):
            yield "nothing shows that the mask hides padding or the future, and never a whole row"
    elif not _LINKS.fullmatch(details.operation) or "norm" in details.operation:
        yield f"other code may make up for the `{details.operation}` that had no effect"
    yield from _chain(program, has_weights=False)


def doubts_of_layer(proposal: Proposal) -> Iterator[str]:
    program, details = RepairedProgram(proposal), proposal.finding.details
    source, statement = details.source, details.statement
    has_weights = _LAYERS.fullmatch(details.layer_kind) is not None
    if has_weights:
        scope = scope_of(source, statement)
        sums = (n for n in ast.walk(scope) if isinstance(n, (ast.BinOp, ast.AugAssign)))
        if (scope is not source.tree and any(sums)) or names_in(scope) & _JOINS:
            yield "the model is no plain chain, so the result may be meant to be added or joined"
    elif not _LINKS.fullmatch(details.layer_kind):
        yield f"the result of {details.layer_kind} may be meant to be added, or for another use"
    if details.intended_name and details.intended_name not in names_in(statement.value):
        yield f"the result would replace `{details.intended_name}`, which is not its input"
    yield from statistics_by_hand(program)
    yield from new_weights.meant_to_stay(program)
    yield from _chain(program, has_weights)


def _chain(program: RepairedProgram, has_weights: bool) -> Iterator[str]:
    process = program.process
    if any(process.weights[number].loaded for number in process.derived(facets).trained):
        yield "the model's weights were loaded, and may have been trained without this step"
    yield from gradient_cuts.singular_gradients(program)
    for source, statement in program.proposal.new_statements:
        if any(isinstance(each, ast.If) for each in ancestors_in_scope(source, statement)):
            yield f"{program.where(source, statement)} runs only under a condition"
        yield from _other_routes(program, source, statement)
        if has_weights or not isinstance(statement, ast.Assign):
            continue
        name = last_name(statement.targets[0])
        reads = reads_of_value(source, name, statement.value)
        reads = [n for n in reads if last_name(source.parents[n]) not in _SAME_SHAPE]
        stores = (n for n in ast.walk(scope_of(source, statement)) if isinstance(n, ast.Assign))
        again = (
            x for x in stores if x.lineno > statement.lineno and name in names_in(x.targets[0])
        )
        end = min((span(each)[2] for each in again), default=len(source.lines))
        reads = [n for n in reads if n.lineno <= end and statement_of(source, n) is not statement]
        # A misspelled target shows that the variable was to be replaced, also on a skip path.
        was_assigned = any(isinstance(x, ast.Assign) for _, x in program.proposal.old_statements)
        users = (ast.stmt,) if was_assigned else (ast.Call, ast.BinOp, ast.stmt)
        readers = {enclosing(source, n, *users) for n in reads}
        if len(readers) > 1:
            yield f"`{name}` has {len(readers)} uses after it, and some may need it as it was"
        made = {
            node.id for node in process.graph.nodes.values() if is_at(node.site, source, statement)
        }
        if made and not new_weights.feeds_a_layer(program, made):
            yield "the model's output would change, and other code may count on it as it is"


def _other_routes(program: RepairedProgram, source: Source, statement: ast.stmt) -> Iterator[str]:
    """Other code that uses the same layers, as for features or for serving, would lack the step."""
    function, owner = scope_of(source, statement), enclosing(source, statement, ast.ClassDef)
    calls = (node.func for node in ast.walk(function) if isinstance(node, ast.Call))
    layers = {
        last_name(each) for each in calls if isinstance(each, ast.Attribute) and is_of_self(each)
    }
    layers -= {getattr(each, "name", "") for each in getattr(owner, "body", ())}
    for other, node in program.attributes(*layers):
        is_plain = getattr(other.parents[node], "attr", "") in _OF_ANY_PART
        is_set_up = "init" in function_name(other, node) or function_name(other, node) == "build"
        is_namesake = is_of_self(node) and enclosing(other, node, ast.ClassDef) is not owner
        if not (is_plain or is_set_up or is_namesake or scope_of(other, node) is function):
            yield f"{program.where(other, node)} uses `{ast.unparse(node)}` without this step"


def _hides_the_right_places(program: RepairedProgram, source: Source, call: ast.Call) -> bool:
    """A causal mask, or the ids that an embedding takes for padding, with a finite value."""
    mask, value = call_argument(call, "mask", 0), call_argument(call, "value", 1)
    if not isinstance(mask, ast.Compare) or not isinstance(mask.ops[0], ast.Eq) or value is None:
        return False
    hidden, fill = ast.unparse(mask.comparators[0]), ast.unparse(value)
    if "-" not in fill or "softmax" not in names_in(scope_of(source, call)):
        return False
    owner = enclosing(source, call, ast.ClassDef) or source.tree
    for maker in (each for each in ast.walk(owner) if isinstance(each, (ast.Assign, ast.Expr))):
        is_causal = "tril" in names_in(maker) and "diagonal" not in ast.unparse(maker)
        words = set(re.findall(r"\w+", ast.unparse(maker).partition("tril")[0]))
        if is_causal and hidden == "0" and words & names_in(mask.left) - {"self", "torch"}:
            return True
    paddings = (call_argument(each, "padding_idx", 2) for _, each in program.calls("Embedding"))
    is_padding = hidden in (ast.unparse(each) for each in paddings if each)
    is_ids = any(
        ast.unparse(mask.left) in map(ast.unparse, node.args) and is_of_self(node.func)
        for node in ast.walk(scope_of(source, call))
        if isinstance(node, ast.Call)
    )
    return is_padding and is_ids and "inf" not in fill
