"""A repair changes which state a model or a file ends up with, while the script sets some itself.

A copy misses what is set after it, and a load that starts to work overwrites what was set before.
Such a repair is written only if nothing but training and loading changes the model.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.source.files import Source
from suture.source.syntax import dotted_name, last_name, statement_of

_RULES = ("key-prefix", "load-discarded", "partial-restore", "snapshot-not-copied")
# A statement that calls one of these trains, loads, saves, moves or shows a model.
_PLAIN_CALLS = {"train", "eval", "to", "cpu", "cuda", "zero_grad", "requires_grad_", "summary"}
_PLAIN_CALLS |= {"build", "compile", "fit", "evaluate", "predict", "save", "save_weights", "export"}
_PLAIN_CALLS |= {"load_state_dict", "load_weights", "set_weights", "print", "clip_grad_norm_"}
_PLAIN_CALLS |= {"backward", "step", "restore", "add", "append"}
_BLANKS = ("zeros", "ones", "Input")  # on which a Keras model is called to make its weights
_FLAGS = ("trainable", "requires_grad")


def doubts(proposal: Proposal) -> Iterator[str]:
    if proposal.finding.rule not in _RULES or proposal.finding.crash:
        return
    own = {each.name for source in proposal.sources for each in source.nodes(ast.FunctionDef)}
    for source in proposal.sources:
        for node in source.nodes(ast.Name, ast.Attribute):
            is_model = last_name(node) in proposal.model_names and dotted_name(node)
            if (
                is_model
                and _may_change_it(source, node, own)
                and not proposal.is_edited(source, node)
            ):
                yield f"{proposal.where(source, node)} may change the model in a way of its own"


def _may_change_it(source: Source, model: ast.AST, own_functions: set[str]) -> bool:
    """A statement with no result is there for its effect. The script's functions are read too."""
    user = source.parents[model]
    match statement_of(source, model):
        case ast.Expr(value=ast.Call() as call):
            is_passed = model not in ast.walk(call.func) and last_name(call) in own_functions
            is_of_optimiser = "trainable" in getattr(user, "attr", "")
            builds = call.func is model and all(last_name(each) in _BLANKS for each in call.args)
            return not (is_passed or is_of_optimiser or builds or last_name(call) in _PLAIN_CALLS)
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target):
            is_inside = model is not target and model in ast.walk(target)
            return (
                is_inside and not isinstance(target, ast.Tuple) and last_name(target) not in _FLAGS
            )
        case ast.For(iter=items, body=body) if isinstance(user, ast.Attribute):
            sets_a_flag = all(any(flag in ast.unparse(each) for flag in _FLAGS) for each in body)
            return model in ast.walk(items) and not sets_a_flag
    return False
