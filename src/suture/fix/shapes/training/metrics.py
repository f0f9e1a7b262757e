"""A metric's reset: it scores the same rows each time, and each score stands for itself."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.program import SAME_NUMBER, SHOWN, Program
from suture.fix.shapes.writes import varying_names
from suture.source import uses
from suture.source.loops import ancestors_in_scope, loops_around
from suture.source.syntax import called_names, names_in, receiver, scope_of, statement_of

_WHAT = "the total over all evaluations"
# Averages, which mean the same for one evaluation as for all. A total or an extreme does not.
_AVERAGES = re.compile(
    r"Accuracy|F1|FBeta|Precision|Recall|Specificity|AUC|AUROC|Mean|R2|Corr|Kappa|Crossentropy"
    r"|IoU|Jaccard|Dice|Perplexity|ErrorRate"
)
_UPDATES = (uses.CALLED, ".update", ".update_state")
# A score may choose the best model, or drive a schedule.
_OF_SCORE = {*SHOWN, uses.COMPARED, "max()", "min()", "step()", "report()"}
_OF_HISTORY = {*_OF_SCORE, *SAME_NUMBER, ".append", ".index", "len()", "plot()"}
_OF_HISTORY |= {"argmax()", "argmin()"}


def doubts(proposal: Proposal) -> Iterator[str]:
    program, read = Program(proposal), proposal.finding.details.read
    source, method = read.source, read.syntax.func
    found = program.uses(program.behind(source, method.value), {".to"})
    updates = [use for use in found if use.how in _UPDATES]
    reads = [use for use in found if use.how == f".{method.attr}"]
    others = [use for use in found if use not in (*updates[:1], *reads)]
    yield from program.only(others, {uses.RETURNED}, _WHAT)
    for use in reads:
        is_elsewhere = scope_of(use.source, use.node) is not scope_of(source, method)
        if is_elsewhere or any(_conditions(use) - _conditions(update) for update in updates):
            yield program.counts_on(use.source, use.node, _WHAT)
    makers = program.behind(source, method.value)
    setters = (statement_of(owner, store) or store for owner, store in makers)
    if not any(_AVERAGES.search(name) for each in setters for name in called_names(each)):
        yield from program.none_of(makers, _WHAT)
    yield from _scores(program, [use.result for use in reads])
    for use in updates:
        yield from _other_rows(program, use)


def _conditions(use: uses.Use) -> set[ast.If]:
    """A score that is read less often than it is updated may be meant for several evaluations."""
    around = ancestors_in_scope(use.source, use.node)
    branches = (each for each in around if isinstance(each, ast.If))
    return {each for each in branches if "%" in ast.unparse(each.test) or _is_on_epoch(each)}


def _is_on_epoch(branch: ast.If) -> bool:
    return any("epoch" in name.lower() for name in names_in(branch.test))


def _scores(program: Program, scores: list[uses.Node]) -> Iterator[str]:
    for use in program.uses(scores, SAME_NUMBER):
        sides = [getattr(use.node, "left", None), getattr(use.node, "right", None)]
        if use.how == uses.COMPUTED and any(isinstance(side, ast.Constant) for side in sides):
            yield from program.only(program.uses([use.result], SAME_NUMBER), _OF_SCORE, _WHAT)
        elif use.how == "append()":
            # Arithmetic on earlier scores may work out each evaluation's own.
            history = program.behind(use.source, receiver(use.node))
            found = program.uses(history, passes=lambda each: each.takes_an_item)
            yield from program.only(found, _OF_HISTORY, _WHAT)
        else:
            yield from program.only([use], _OF_SCORE, _WHAT)


def _other_rows(program: Program, update: uses.Use) -> Iterator[str]:
    """Rows that change from one evaluation to the next may be the parts of one score."""
    around = loops_around(update.source, update.node)
    if not around or not isinstance(around[0], ast.For):
        return
    batches, outer = around[0], around[1:]
    given: list[uses.Node] = [(update.source, batches.iter)]
    for name in ast.walk(batches.iter):
        stores = program.behind(update.source, name) if isinstance(name, ast.Name) else []
        given += [(source, node) for source, node in stores if not isinstance(node, ast.arg)]
    for source, node in given:
        loops = outer if node is batches.iter else loops_around(source, node)
        if any(names_in(node) & varying_names(loop) for loop in loops):
            yield program.counts_on(source, node, _WHAT)
