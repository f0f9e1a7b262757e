"""What the mode decides besides dropout and batch statistics, and what samples with dropout."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.fix.shapes import run_order
from suture.fix.shapes.program import Program
from suture.rules.modes.helpers.intent import repeats_on_same_input
from suture.source.files import Source
from suture.source.syntax import (
    call_argument,
    function_name,
    is_of_self,
    is_stored,
    last_name,
    names_in,
    receiver,
    scope_of,
)
from suture.source.use_def import Via, name_definitions
from suture.source.uses import Node

_FLAG = r"(is_)?training"
_STATISTICS = (
    r"(running|moving)_(mean|var|variance)|(reset|track)_running_stats|num_batches_tracked"
    r"|update_bn|(named_)?buffers"
)
_NOISE = re.compile(r"drop|noise|rand|bernoulli", re.IGNORECASE)
SPREADS = {"std", "var", "variance", "std_mean", "var_mean", "quantile", "percentile", "ptp"}
SPREADS |= {"reduce_std", "reduce_variance"}
COPIES = {"repeat", "expand", "tile", "repeat_interleave", "broadcast_to"}


def statistics_by_hand(program: Program) -> Iterator[str]:
    settings = program.attributes_like("momentum|p|rate|training")
    stores = [(source, node) for source, node in settings if is_stored(node)]
    for source, node in [*program.attributes_like(_STATISTICS), *stores]:
        if not is_of_self(node):
            place, text = program.where(source, node), ast.unparse(node)
            yield f"{place} handles a layer's statistics or settings by hand, with `{text}`"


def other_effects(program: Program) -> Iterator[str]:
    yield from statistics_by_hand(program)
    flags: list[Node] = [*program.attributes_like(_FLAG)]
    for source, name in program.nodes(ast.Name):
        if re.fullmatch(_FLAG, name.id) and program.is_in_use(source, name):
            definitions = name_definitions(source, name.id, name)
            if any(each.via is Via.PARAMETER for each in definitions):
                flags.append((source, name))
    for source, flag in flags:
        is_read = isinstance(getattr(flag, "ctx", None), ast.Load)
        if is_read and not _only_switches_noise(source, flag):
            place = program.where(source, flag)
            yield f"{place} reads `{ast.unparse(flag)}`, so the mode decides more than dropout"
    for source, call in program.calls("train"):
        if last_name(receiver(call)) == "super":
            for node in ast.walk(scope_of(source, call)):
                is_set = isinstance(node, ast.Attribute) and is_stored(node)
                if is_set and last_name(node) != "requires_grad":
                    yield program.counts_on(source, node, "the present mode")


def _only_switches_noise(source: Source, flag: ast.AST) -> bool:
    """It is handed to a layer, shown, kept to be restored, or turns dropout or noise on."""
    user = source.parents[flag]
    while isinstance(user, (ast.BoolOp, ast.UnaryOp)):
        user = source.parents[user]
    match user:
        case ast.keyword(name):
            return re.fullmatch(_FLAG, name or "") is not None
        case ast.Call():
            return re.search(r"drop|norm|^(train|print)$", last_name(user)) is not None
        case ast.Assign([ast.Name(name)]):
            reads = (n for n in ast.walk(scope_of(source, user)) if getattr(n, "id", "") == name)
            return all(
                "train" in names_in(source.parents[n]) for n in reads if n not in user.targets
            )
        case ast.IfExp(_, on, off):
            is_rate = isinstance(off, ast.Constant) and off.value == 0
            is_same = ast.unparse(off) in map(ast.unparse, getattr(on, "args", ()))
            return (is_rate or is_same) and bool(_NOISE.search(source.line(user.lineno)))
    is_noise = isinstance(user, ast.If) and _NOISE.search(function_name(source, flag))
    if isinstance(user, ast.If) and not user.orelse and not is_noise:
        are_assignments = all(isinstance(each, (ast.Assign, ast.AugAssign)) for each in user.body)
        adds_noise = all(map(_adds_noise, user.body))
        return are_assignments and adds_noise and not isinstance(user.test, ast.UnaryOp)
    return bool(is_noise) or isinstance(user, ast.FormattedValue)


def _adds_noise(statement: ast.stmt) -> bool:
    """A mask that is multiplied in by hand may also change the scale."""
    value = getattr(statement, "value", statement)
    operator = getattr(statement, "op", getattr(value, "op", None))
    is_added = isinstance(operator, ast.Add) and _NOISE.search(ast.unparse(value)) is not None
    return is_added or (operator is None and "drop" in last_name(value).lower())


def only_stock_layers(program: Program) -> Iterator[str]:
    """Stricter than `other_effects`: the program's own code may not even add noise by the mode."""
    flags = program.attributes("training")
    tests = [
        (s, flag)
        for s, flag in flags
        if isinstance(s.parents[flag], (ast.If, ast.IfExp, ast.BoolOp))
    ]
    yield from program.none_of(tests, "the present mode")
    others = (use for use in program.uses(flags) if "dropout" not in use.how)
    yield from program.only(others, {"print()"}, "the present mode")
    yield from program.none_of(program.attributes_like("running_(mean|var)"), "the present mode")
    yield from other_effects(program)
    for source, call in program.nodes(ast.Call):
        if "Norm" in last_name(call) and call_argument(call, "momentum") is not None:
            yield program.counts_on(source, call, "the statistics of each batch")
    for source, call in program.calls("train", "eval"):
        if last_name(receiver(call)) == "super":
            yield program.counts_on(source, scope_of(source, call), "the present mode")


def samplers(program: Program, source: Source, statement: ast.AST) -> Iterator[str]:
    """The code after it runs nothing twice on one input, and takes no spread of results."""
    for later in run_order.later(program, source, statement):
        if program.trains(*later):
            continue
        for owner, node in program.reached(*later):
            if not isinstance(node, ast.Call):
                continue
            is_repeated = node.args and last_name(node) != "range"
            is_repeated = is_repeated and repeats_on_same_input(owner, node)
            if is_repeated or last_name(node) in SPREADS | COPIES:
                yield program.counts_on(owner, node, "draws of the dropout")
