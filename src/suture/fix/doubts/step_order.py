"""A statement of the training step is put where the code around it says that it does not belong."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.core.facets import Direction, Facet
from suture.edits.blocks import block_of
from suture.evidence.facets import facets
from suture.evidence.process import Process
from suture.fix.proposal import Proposal, names_in
from suture.source.files import Source
from suture.source.loops import ancestors_in_scope, loops_around, takes_gradients
from suture.source.syntax import call_argument, last_name

_STEP_CALLS = ("step", "zero_grad", "apply_gradients")
_ACCUMULATION = re.compile(r"accum|micro", re.IGNORECASE)
_SHUFFLED = re.compile(r"shuffle=True|randperm|permutation\(|\.shuffle\(")


def doubts(proposal: Proposal) -> Iterator[str]:
    for source, statement in _placed_calls(proposal):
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
        if last_name(statement.value) == "zero_grad":
            yield from _backward_pass_before(proposal, source, statement)
        if last_name(statement.value) == "step" and "sched" not in text.lower():
            yield from _gradient_code_after(proposal, source, statement)
    if proposal.may_change(Facet.LOSS_TERMS, Direction.LOST) and "detach" in proposal.added:
        yield from _state_that_starts_again(proposal)


def _placed_calls(proposal: Proposal) -> Iterator[tuple[Source, ast.Expr]]:
    """Those that the repair writes. Of two lines that change places, a diff may show the other."""
    written = "".join(edit.text for edit in proposal.repair.edits)
    for source, touched in proposal.new_statements:
        for each in block_of(source, touched):
            is_step_call = isinstance(each, ast.Expr) and last_name(each.value) in _STEP_CALLS
            if isinstance(each, ast.Expr) and is_step_call and source.segment(each) in written:
                yield source, each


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


def _gradient_code_after(proposal: Proposal, source: Source, step: ast.stmt) -> Iterator[str]:
    block = block_of(source, step)
    for later in block[block.index(step) + 1 :]:
        if takes_gradients(source, later) or "zero_grad" in names_in(later):
            return
        code = [later, *proposal.functions_called(later)]
        if any(_changes_gradients(node) for each in code for node in ast.walk(each)):
            first_line = ast.unparse(later).partition("\n")[0]
            yield f"`{first_line}` changes the gradients, and would come after the step"


def _backward_pass_before(proposal: Proposal, source: Source, clearing: ast.stmt) -> Iterator[str]:
    """One that runs only now and then may not have run in the steps that were compared."""
    block = block_of(source, clearing)
    for earlier in reversed(block[: block.index(clearing)]):
        code = [earlier, *proposal.functions_called(earlier)]
        names = {last_name(n) for each in code for n in ast.walk(each) if isinstance(n, ast.Call)}
        if names & {"step", "zero_grad"}:
            return
        if "backward" in names:
            place = proposal.where_before(source, earlier)
            yield f"the gradient that is taken near {place} would be cleared before any step"


def _changes_gradients(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name = last_name(node)
        is_in_place = (name.endswith("_") and name != "zero_") or name == "all_reduce"
        return "clip_grad" in name or (is_in_place and "grad" in names_in(node))
    is_store = isinstance(getattr(node, "ctx", None), ast.Store)
    return is_store and not isinstance(node, ast.Name) and "grad" in names_in(node)


def _state_that_starts_again(proposal: Proposal) -> Iterator[str]:
    """A detached state is carried on, which suits only batches that follow one another."""
    is_shuffled = any(_SHUFFLED.search(source.text) for source in proposal.sources)
    for source, statement in proposal.new_statements:
        if not isinstance(statement, ast.Assign):
            continue
        state = (names_in(statement.targets[0]) - {"self"}) & names_in(statement.value)
        if state and is_shuffled:
            yield "the batches are shuffled, so the state may be meant to start again for each"
        if state and not any(map(_cuts_along_time, proposal.sources)):
            yield "nothing shows that a batch goes on from the last, so the state may start again"
        for other in source.nodes(ast.Assign):
            loops = loops_around(source, other)
            is_fresh = last_name(other.targets[0]) in state and state.isdisjoint(
                names_in(other.value)
            )
            is_per_batch = loops and sum(isinstance(n, ast.For) for n in ast.walk(loops[0])) == 1
            if is_fresh and is_per_batch and not takes_gradients(source, loops[0]):
                yield "evaluation starts each batch from a new state, as training may be meant to"


def _cuts_along_time(source: Source) -> bool:
    """Whether sequences are cut into pieces: on their second axis, if the batch comes first."""
    axis = 1 if "batch_first=True" in source.text or "Cell(" in source.text else 0
    for cut in source.nodes(ast.Subscript):
        index = getattr(cut.slice, "elts", [cut.slice])[axis:][:1]
        if any(
            isinstance(each, ast.Slice) and each.lower and names_in(each.lower) for each in index
        ):
            return True
    splits = (call for call in source.nodes(ast.Call) if last_name(call) in ("split", "chunk"))
    axes = (call_argument(call, "dim", 1) for call in splits)
    return any(getattr(given, "value", 0) == axis for given in axes)
