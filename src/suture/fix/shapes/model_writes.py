"""What changes a model, besides its constructor, its optimiser and a load."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from suture.fix.shapes.program import LOADS_WEIGHTS, Program
from suture.fix.shapes.writes import changes_its_owner
from suture.source import uses
from suture.source.syntax import enclosing, last_name, scope_of
from suture.source.uses import Node, Use

# These give the model itself, its parts, or views of its weights.
_GIVES_PARTS = {
    *(f".{name}" for name in ("to", "cpu", "cuda", "eval", "train", "get_layer", "state_dict")),
    *(f".{kind}{name}" for kind in ("", "named_") for name in ("parameters", "buffers")),
    *(f".{kind}{name}" for kind in ("", "named_") for name in ("modules", "children")),
    *(f".{name}" for name in ("items", "values", "detach", "view", "numpy")),
    *(f"{name}()" for name in ("list", "zip", "enumerate", "next", "iter", "getattr", "filter")),
    *(f"{name}()" for name in ("compile", "prepare", "DataParallel", "DistributedDataParallel")),
}
# A statement may consist of one of these, and leaves the model as training and loading made it.
_PLAIN = {
    *(f".{name}" for name in ("zero_grad", "requires_grad_", "summary", "build", "compile", "fit")),
    *(f".{name}" for name in ("evaluate", "predict", "save", "save_weights", "export", "backward")),
    *(f".{name}" for name in ("load_state_dict", "load_weights", "add", "train_on_batch")),
    *(f"{name}()" for name in ("print", "save", "save_file", "export", "load_state_dict", "watch")),
    *(f"{name}()" for name in ("clip_grad_norm_", "apply_gradients", "apply", "fit", "append")),
    *("__init__()", "super()", "add()", "add_module()", ".add_module", ".add_loss", ".log"),
}
_NO_WEIGHTS = {"requires_grad", "trainable", "grad", "stop_training"}
_BUILDERS = ("__init__", "build", "forward", "call")
_BLANKS = ("zeros", "ones", "Input")  # on which a Keras model is called to make its weights


def model_uses(program: Program) -> list[Use]:
    """Each use of a model that ran or was loaded, or of one of its parts or weights."""
    process = program.process
    layers = (layer for layer in process.layers.values() if layer.role != "loss")
    names = {re.split(r"[.\[]", layer.name)[0] for layer in layers} | program.proposal.model_names
    kinds = {layer.kind for layer in process.layers.values()}
    waiting: list[Node] = []
    for source, node in program.nodes(ast.Name, ast.Attribute):
        owner = enclosing(source, node, ast.ClassDef)
        is_own = last_name(node) == "self" and owner is not None and owner.name in kinds
        is_model = is_own or last_name(node) in names - {"self"}
        if is_model and isinstance(getattr(node, "ctx", None), ast.Load):
            waiting.append((source, node))
    for source, method in program.attributes(*LOADS_WEIGHTS, "state_dict"):
        if not re.search("opt|sched|scaler", last_name(method.value), re.IGNORECASE):
            waiting += program.behind(source, method.value)
    return program.follow(waiting, _parts)


def _parts(use: Use) -> list[Node]:
    match use.node:
        case ast.For(target=target) | ast.comprehension(target=target):
            return [(use.source, each) for each in ast.walk(target) if isinstance(each, ast.Name)]
        case _ if use.how in _GIVES_PARTS or use.takes_an_item:
            return [use.result]
        case ast.Attribute(attr=name, ctx=ast.Load()) if name not in _NO_WEIGHTS:
            return [use.result] if use.result[1] is use.node else []
    return []


def _may_write(program: Program, use: Use) -> bool:
    source, result = use.result
    if isinstance(use.node, (ast.Attribute, ast.Subscript)) and result is use.node:
        is_changed = not isinstance(use.node.ctx, ast.Load) and use.node.value is use.value
        return is_changed and last_name(use.node) not in _NO_WEIGHTS
    if isinstance(use.node, ast.AugAssign):
        return use.node.target is use.value
    if not isinstance(result, ast.Call) or use.how in _PLAIN | _GIVES_PARTS:
        return False
    if use.how == uses.CALLED and all(last_name(each) in _BLANKS for each in result.args):
        return False
    # A statement with no result is there for its effect. The program's own methods are read too.
    is_for_effect = isinstance(source.parents[result], ast.Expr)
    is_for_effect &= not program.definitions(source, result.func)
    return is_for_effect or changes_its_owner(last_name(result))


def doubts(program: Program, code: Collection[ast.AST] | None = None) -> Iterator[str]:
    """A doubt for each write in this code, or else anywhere outside a model's own passes."""
    for use in model_uses(program):
        is_outside = getattr(scope_of(use.source, use.node), "name", "") not in _BUILDERS
        if is_outside and (code is None or use.node in code) and _may_write(program, use):
            yield f"{program.where(use.source, use.node)} may change the model in a way of its own"
