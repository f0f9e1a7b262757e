"""An edit moves a call into a loop, and its function does not bear being called again."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.source.files import Source
from suture.source.loops import loops_around
from suture.source.syntax import last_name

_SEEDING = ("seed", "manual_seed", "set_seed", "default_rng", "RandomState", "Random")


def doubts(proposal: Proposal) -> Iterator[str]:
    for change in proposal.changes.values():
        old, new = _loop_depths(change.old), _loop_depths(change.new)
        for call in change.new.nodes(ast.Call):
            text = ast.unparse(call)
            if new[text] <= old.get(text, new[text]):
                continue
            for function in proposal.functions_called(call):
                if any(map(_sets_a_seed, ast.walk(function))):
                    yield f"`{function.name}` sets a seed, and would draw the same in each round"
                for name in _changed_in_place(function):
                    yield f"`{function.name}` changes `{name}`, and would do so again in each round"


def _sets_a_seed(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node) in _SEEDING and bool(node.args)


def _loop_depths(source: Source) -> dict[str, int]:
    """For the text of each call, the most loops that are around it."""
    depths: dict[str, int] = {}
    for call in source.nodes(ast.Call):
        text = ast.unparse(call)
        depths[text] = max(depths.get(text, 0), len(loops_around(source, call)))
    return depths


def _changed_in_place(function: ast.FunctionDef) -> Iterator[str]:
    """The arguments and outer variables that it writes into."""
    nodes = list(ast.walk(function))
    outer = {name for n in nodes if isinstance(n, (ast.Global, ast.Nonlocal)) for name in n.names}
    assigned = (target for n in nodes if isinstance(n, ast.Assign) for target in n.targets)
    own = {target.id for target in assigned if isinstance(target, ast.Name)} - outer
    own -= {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    yield from sorted(outer)
    for node in nodes:
        match node:
            case ast.AugAssign(target=changed) | ast.Subscript(changed, ctx=ast.Store()):
                pass
            case ast.Call(ast.Attribute(changed, method)) if method.endswith("_"):
                pass
            case _:
                continue
        while isinstance(changed, (ast.Attribute, ast.Subscript)):
            changed = changed.value
        if isinstance(changed, ast.Name) and changed.id not in own | {"self", "torch", "nn"}:
            yield changed.id
