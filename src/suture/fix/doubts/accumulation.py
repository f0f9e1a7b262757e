"""A call of the step would run for each batch, while the script seems to accumulate several."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.edits.blocks import block_of
from suture.evidence.facets import facets
from suture.evidence.process import Process
from suture.fix.proposal import Proposal
from suture.source.files import Source
from suture.source.loops import ancestors_in_scope, loops_around
from suture.source.syntax import names_in

_STEP_CALLS = ("step", "zero_grad", "apply_gradients")
_ACCUMULATION = re.compile(r"accum|micro", re.IGNORECASE)


def doubts(proposal: Proposal) -> Iterator[str]:
    for source, statement in proposal.placed_calls(*_STEP_CALLS):
        text, tests = ast.unparse(statement), _tests_around(source, statement)
        old = proposal.changes[source.path].old
        for earlier in old.nodes(ast.Expr):
            lost = _tests_around(old, earlier) - tests if ast.unparse(earlier) == text else set()
            if lost:
                yield f"`{text}` runs only if `{min(lost)}`, and other calls may belong there too"
        if not tests and (word := _unused_accumulation(proposal)):
            yield f"the script has `{word}`, so a step may be meant for several batches"
        if (batches := _batches_in_the_loss(proposal.last)) > 1 and _divides(source, statement):
            yield f"the loss is divided by {batches}, so a step may be meant for several batches"


def _tests_around(source: Source, statement: ast.stmt) -> set[str]:
    """Those inside a loop, which choose every nth of its iterations."""
    branches = [each for each in ancestors_in_scope(source, statement) if isinstance(each, ast.If)]
    tests = {ast.unparse(each.test) for each in branches if loops_around(source, each)}
    return {test for test in tests if "%" in test or _ACCUMULATION.search(test)}


def _unused_accumulation(proposal: Proposal) -> str:
    """A name that speaks of accumulation, in a run whose steps each take one batch."""
    if any(use.batches > 1 for use in proposal.last.derived(facets).optimisers):
        return ""
    names = (name for source, _ in proposal.edits for name in sorted(names_in(source.tree)))
    return next(filter(_ACCUMULATION.search, names), "")


def _batches_in_the_loss(process: Process) -> int:
    """The whole number that the only loss is divided by, if each step takes a single batch."""
    run = process.derived(facets)
    if len(run.terms) != 1 or any(use.batches > 1 for use in run.optimisers):
        return 1
    [term] = run.terms
    # A sum is divided by the number of examples.
    is_a_mean = any(word in term.op.lower() for word in ("loss", "entropy", "mean"))
    is_a_mean &= all(loss.settings.get("reduction", "mean") != "sum" for loss in run.losses)
    return round(1 / term.scale) if is_a_mean and 0 < term.scale < 1 else 1


def _divides(source: Source, statement: ast.stmt) -> bool:
    """Whether the loss near it is divided, and not given a weight such as 0.5."""
    nodes = (node for each in block_of(source, statement) for node in ast.walk(each))
    return any(isinstance(getattr(node, "op", None), ast.Div) for node in nodes)
