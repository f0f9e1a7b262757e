"""The script handles by hand the very state that a repair changes.

An ordinary script leaves statistics, gradients and weights to the framework. One that reaches for
them has a plan of its own, such as adapting a batch norm to new data, and the trial cannot know it.
"""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Iterator
from pathlib import Path

from suture.core.facets import Direction, Facet
from suture.evidence.other_files import files_that_ran
from suture.fix.proposal import Proposal, names_in
from suture.source.files import Source
from suture.source.syntax import ancestors, last_name, scope_of, statement_of

_STATISTICS = re.compile(
    r"(running|moving)_(mean|var|variance)|(reset|track)_running_stats|num_batches_tracked|update_bn"
)
_MODE_SETTINGS = ("momentum", "p", "rate")
_GRADIENTS = re.compile(r"grad|retain_grad|register_(\w*backward_|post_accumulate_grad_)?hook")
_SETS_WEIGHTS = re.compile(r"(copy|mul|add|sub|lerp|clamp)_|set_weights|assign(_add|_sub)?")
_WEIGHTS = re.compile(r"weights?|bias|kernel|data|(named_)?parameters|(trainable_)?variables")
_FLAGS = ("requires_grad", "requires_grad_", "trainable")
_MODES = (Facet.TRAINING_MODES, Facet.EVALUATION_MODES)
_STEPS = (Facet.STALE, Facet.APPLIED, Facet.ACCUMULATION)


def doubts(proposal: Proposal) -> Iterator[str]:
    if proposal.finding.crash and not proposal.has_changed(Facet.TRAINED):
        return
    is_about_modes = proposal.subject == "modes" or any(map(proposal.has_changed, _MODES))
    is_about_steps = proposal.subject == "steps" and any(map(proposal.may_change, _STEPS))
    is_about_steps |= proposal.subject == "api" and any(map(proposal.has_changed, _STEPS))
    wakes = proposal.may_change(Facet.TRAINED, Direction.GAINED) and not proposal.finding.crash
    freezes = proposal.subject == "api" and not proposal.added.isdisjoint(_FLAGS)
    freezes |= proposal.subject == "api" and proposal.has_changed(Facet.FROZEN)
    for source in proposal.sources:
        shares_the_steps = is_about_steps and _may_run_the_edit(proposal, source)
        for node in source.nodes(ast.Attribute):
            if proposal.is_edited(source, node):
                continue
            if is_about_modes and _is_of_a_mode(node):
                yield _doubt(proposal, source, node, "a layer's statistics or settings")
            # `autograd.grad` returns a gradient, and leaves those of the weights alone.
            is_returned = last_name(node.value) == "autograd"
            if shares_the_steps and _GRADIENTS.fullmatch(node.attr) and not is_returned:
                yield _doubt(proposal, source, node, "gradients")
            if proposal.has_changed(Facet.RATE) and _sets_the_rate(source, node):
                yield _doubt(proposal, source, node, "the rate")
            if freezes and _may_unfreeze(source, node):
                yield _doubt(proposal, source, node, "what is frozen")
            if wakes and _sets_weights(source, node):
                yield _doubt(proposal, source, node, "weights")


def _may_run_the_edit(proposal: Proposal, source: Source) -> bool:
    """Another script that only shares a library with this one takes steps of its own."""
    if source in proposal.last.derived(files_that_ran):
        return True
    return any(re.search(rf"\b{re.escape(Path(p).stem)}\b", source.text) for p in proposal.changes)


def _doubt(proposal: Proposal, source: Source, node: ast.AST, what: str) -> str:
    return f"{proposal.where(source, node)} handles {what} by hand, with `{ast.unparse(node)}`"


def _is_of_a_mode(node: ast.Attribute) -> bool:
    is_set = isinstance(node.ctx, ast.Store) and ast.unparse(node.value) != "self"
    return bool(_STATISTICS.fullmatch(node.attr)) or (is_set and node.attr in _MODE_SETTINGS)


def _may_unfreeze(source: Source, flag: ast.Attribute) -> bool:
    """It may have the same slip as the line that freezes, and then does not undo that."""
    statement = statement_of(source, flag)
    is_set = isinstance(flag.ctx, ast.Store) or isinstance(statement, ast.Expr)
    is_flag = bool(difflib.get_close_matches(flag.attr, _FLAGS, cutoff=0.85))
    text = ast.unparse(statement or flag)
    return is_flag and is_set and not ("False" in text or "print" in text)


def _sets_the_rate(source: Source, node: ast.Attribute) -> bool:
    user = source.parents[node]
    if node.attr == "param_groups":
        is_set = isinstance(getattr(source.parents[user], "ctx", None), ast.Store)
        return isinstance(user, ast.For) or is_set
    is_set = isinstance(node.ctx, ast.Store) or last_name(user) == "assign"
    return node.attr in ("lr", "learning_rate") and is_set and ast.unparse(node.value) != "self"


def _sets_weights(source: Source, node: ast.Attribute) -> bool:
    """Outside a constructor, as an average of weights or a target network is kept."""
    if not _SETS_WEIGHTS.fullmatch(node.attr) or "init" in _function_name(source, node):
        return False
    loops = (each.iter for each in ancestors(source, node) if isinstance(each, ast.For))
    names = {name for each in (node, *loops) for name in names_in(each)}
    return node.attr == "set_weights" or any(map(_WEIGHTS.fullmatch, names))


def _function_name(source: Source, node: ast.AST) -> str:
    return getattr(scope_of(source, node), "name", "")
