"""Signs that an unusual mode is intended: adversarial training, and Monte Carlo dropout."""

from __future__ import annotations

import ast
import re

from suture.evidence.phases import phases
from suture.evidence.process import Process
from suture.rules.modes.helpers.variables import assignment_targets
from suture.source.files import Source
from suture.source.loops import ancestors_in_scope, takes_gradients
from suture.source.syntax import ancestors, dotted_name, last_name

_MONTE_CARLO_NAME = re.compile(
    r"monte|\bmc|mc_?drop|uncertain|bayes|stochastic|epistemic|thompson|posterior|explor",
    re.IGNORECASE,
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def is_adversarial(process: Process) -> bool:
    """Whether models are trained against each other. Their authors choose modes by experiment."""
    for phase in process.derived(phases):
        optimisers = {update.optimiser for update in phase.updates}
        losses = {(each.backward.site, *each.backward.wanted) for each in phase.passes}
        if len(optimisers) > 1 and len(losses) > 1:
            return True
    return False


def has_monte_carlo_names(source: Source) -> bool:
    """Whether any variable, function or class of the file is named for Monte Carlo dropout."""
    names = [variable.id for variable in source.nodes(ast.Name)]
    names += [function.name for function in source.nodes(ast.FunctionDef)]
    names += [definition.name for definition in source.nodes(ast.ClassDef)]
    return any(map(_MONTE_CARLO_NAME.search, names))


def is_in_monte_carlo_code(source: Source, node: ast.AST) -> bool:
    """Whether a function or class around the node is named for Monte Carlo dropout."""
    names = [outer.name for outer in ancestors(source, node) if isinstance(outer, _DEFINITIONS)]
    return any(map(_MONTE_CARLO_NAME.search, names))


def repeats_on_same_input(source: Source, call: ast.AST) -> bool:
    """Whether a loop repeats a call on the same inputs, as it does to estimate uncertainty."""
    inputs = _names_in(call)
    for loop in ancestors_in_scope(source, call):
        counter = _range_counter(loop)
        if counter is None or takes_gradients(source, loop):
            continue
        if inputs.isdisjoint(_names_changed_in(loop)) or _repeats_inner_loop(loop, counter):
            return True
    return False


def _range_counter(node: ast.AST) -> ast.expr | None:
    """The variable of a loop or comprehension over `range` or tqdm's `trange`."""
    loop = node.generators[0] if isinstance(node, (ast.ListComp, ast.GeneratorExp)) else node
    if not isinstance(loop, (ast.For, ast.comprehension)):
        return None
    return loop.target if last_name(loop.iter) in ("range", "trange") else None


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _names_changed_in(loop: ast.AST) -> set[str]:
    """The names in the loop's assignment targets, and those that it appends to."""
    changed = {name for target in assignment_targets(loop) for name in _names_in(target)}
    for node in ast.walk(loop):
        if isinstance(node, ast.Call) and last_name(node) == "append":
            changed.add(dotted_name(node.func).partition(".")[0])
    return changed


def _repeats_inner_loop(loop: ast.AST, counter: ast.expr) -> bool:
    """Whether a loop has an inner loop and never reads its counter, so it repeats a whole pass."""
    nodes = [node for node in ast.walk(loop) if node is not loop]
    mentions = [
        node for node in nodes if isinstance(node, ast.Name) and node.id == dotted_name(counter)
    ]
    return len(mentions) == 1 and any(isinstance(node, ast.For) for node in nodes)
