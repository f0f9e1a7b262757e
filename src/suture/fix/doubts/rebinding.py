"""An edit changes which value a variable has, or when it is read, and not for one use alone."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.source import uses
from suture.source.files import Source
from suture.source.syntax import (
    dotted_name,
    enclosing,
    last_name,
    own_nodes,
    scope_of,
    statement_of,
)
from suture.source.use_def import reads_of_value

_REVIVING_RULES = ("discarded-operation", "no-effect", "unused-result")
_MOVING_RULES = ("keras-tensor-in-tf", "layer-made-in-forward")
# A network applies these many times, and nothing makes up for one that had no effect.
_REPEATED = ("relu", "gelu", "silu", "dropout", "to", "float", "cuda")
_SAME_SHAPE = ("shape", "size", "device", "dtype", "len")
_RESTORES = {"load_state_dict()", "set_weights()", "save()", uses.RETURNED, uses.IN_A_DICT}


def doubts(proposal: Proposal) -> Iterator[str]:
    was_discarded = any(isinstance(each, ast.Expr) for _, each in proposal.old_statements)
    for source, statement in proposal.new_statements:
        if proposal.finding.rule in _REVIVING_RULES and was_discarded:
            yield from _revived(proposal, source, statement)
        if proposal.finding.rule == "snapshot-not-copied":
            yield from _snapshot_read_as_live(source, statement)
        if proposal.subject in ("saving", "exporting") and proposal.finding.crash:
            yield from _captured_early(proposal, source, statement)
        if proposal.finding.rule in _MOVING_RULES:
            yield from _read_at_another_time(proposal, source, statement)


def _revived(proposal: Proposal, source: Source, statement: ast.stmt) -> Iterator[str]:
    """A result that was thrown away replaces its input, which one statement then goes on with."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() as call):
            pass
        case _:
            return
    reads = [
        node
        for node in reads_of_value(source, name, call)
        if node.lineno > statement.lineno
        if last_name(source.parents[node]) not in _SAME_SHAPE
    ]
    readers = {statement_of(source, node) for node in reads} - {statement}
    if len(readers) > 1 and last_name(call) not in ("to", "cuda"):
        yield f"{len(readers)} statements read `{name}` after it, and some may need it as it was"
    is_causal = any(word in source.text for word in ("tril", "triu"))
    if "inf" in ast.unparse(call) and last_name(call) == "masked_fill" and not is_causal:
        yield "a row that is masked whole would then give a NaN"
    is_of_a_layer = dotted_name(call.func).startswith("self.") or not last_name(call)
    for other in source.nodes(ast.Call):
        is_same = other is not call and last_name(other) == last_name(call)
        if is_same and not is_of_a_layer and last_name(call) not in _REPEATED:
            yield f"other code applies `{last_name(call)}` too, and may make up for this one"


def _snapshot_read_as_live(source: Source, statement: ast.stmt) -> Iterator[str]:
    """It is restored or saved, and other code reads its tensors, perhaps for the present ones."""
    found = uses.uses_of([source], [(source, each) for each in getattr(statement, "targets", [])])
    others = [use for use in found if use.how not in _RESTORES and use.how != ".state_dict"]
    if len(others) < len(found):
        for use in others:
            yield f"`{ast.unparse(use.node)[:60]}` may count on getting the present weights"


def _captured_early(proposal: Proposal, source: Source, statement: ast.stmt) -> Iterator[str]:
    """A function read a variable at each call. It is now given the value once."""
    for node in own_nodes(statement):
        if not (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)):
            continue
        user = source.parents[node]
        is_handed_on = isinstance(user, (ast.keyword, ast.Dict)) and node.id in proposal.added
        is_kept = isinstance(user, ast.Assign) and scope_of(source, user) is not source.tree
        stores = uses.variables_behind([source], source, node) if is_handed_on or is_kept else []
        if sum(getattr(store, "id", "") == node.id for _, store in stores) > 1:
            yield f"`{node.id}` is set again, and the edit would keep one of its values"


def _read_at_another_time(proposal: Proposal, source: Source, statement: ast.stmt) -> Iterator[str]:
    """A new lambda reads its variables later, and a constructor earlier. They must be constants."""
    lambdas = [node for node in ast.walk(statement) if isinstance(node, ast.Lambda)]
    is_hoisted = getattr(scope_of(source, statement), "name", "") == "__init__"
    moved = lambdas if "lambda" in proposal.added else [statement] if is_hoisted else []
    for node in (node for each in moved for node in ast.walk(each)):
        is_variable = isinstance(node, ast.Name) or dotted_name(node).startswith("self.")
        if not is_variable or not isinstance(getattr(node, "ctx", None), ast.Load):
            continue
        stores = [store for _, store in uses.variables_behind([source], source, node)]
        own = [
            store for store in stores if last_name(store) == last_name(node) and store is not node
        ]
        if len(own) > 1 or any(_is_set_in_a_loop(source, store) for store in own):
            yield f"`{ast.unparse(node)}` changes, and the edit would read it at another time"
        for store in own:
            if last_name(getattr(source.parents[store], "value", store)) == "Variable":
                yield f"`{ast.unparse(node)}` is a variable, which a Lambda layer does not train"


def _is_set_in_a_loop(source: Source, store: ast.AST) -> bool:
    return enclosing(source, store, ast.For, ast.While, ast.comprehension) is not None
