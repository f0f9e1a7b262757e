"""`unscale_`: the clip stands just before the step, and nothing else knows of the loss scale."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.edits.blocks import block_of
from suture.fix.proposal import Proposal
from suture.fix.shapes.program import SHOWN, Program, RepairedProgram
from suture.probe.evidence.training import Clipped
from suture.rules.steps.loss_scaling import ClippedWhileScaled
from suture.source.syntax import call_argument, last_name, names_in, receiver

_WHAT = "the loss scale"
_CLIPS = ("clip_grad_norm_", "clip_grad_value_")
_LARGEST_LIMIT = 50  # limits for true gradients are far below it, and loss scales far above


def doubts(proposal: Proposal) -> Iterator[str]:
    program, details = Program(proposal), proposal.finding.details
    yield from program.none_of(program.attributes("grad", "_scale", "register_hook"), _WHAT)
    scales = [(source, source.parents[node]) for source, node in program.attributes("get_scale")]
    yield from program.only_shown(scales, _WHAT)
    for source, scaler in program.calls("GradScaler"):
        scale = call_argument(scaler, "init_scale", 1)
        found = program.uses(program.behind(source, scale)) if scale else []
        yield from program.only((use for use in found if use.node is not scaler), SHOWN, _WHAT)
    yield from _repeated_calls(proposal)
    if not isinstance(details, ClippedWhileScaled):
        return
    yield from program.only_shown(program.calls(*_CLIPS), _WHAT)
    for record in program.process.all(Clipped):
        if (record.limit or 0) > _LARGEST_LIMIT:
            yield f"a limit of {record.limit:g} may allow for the loss scale"
    for source, statement in proposal.new_statements:
        block = block_of(source, statement)
        calls = [each for each in block if isinstance(each, ast.Expr)]
        start = next((each for each in calls if last_name(each.value) == "unscale_"), statement)
        steps = [each for each in calls if last_name(each.value) == "step"]
        end = next((each for each in steps if each.lineno > start.lineno), None)
        between = block[block.index(start) : block.index(end)] if end else []
        jumps = (ast.Continue, ast.Break, ast.Return)
        is_plain = not any(isinstance(n, jumps) for each in between for n in ast.walk(each))
        if end is None or not is_plain or any("backward" in names_in(each) for each in between):
            yield "the step does not plainly follow the clipping"


def _repeated_calls(proposal: Proposal) -> Iterator[str]:
    """A second `unscale_` for one step raises, and `update` must follow the last of the steps."""
    program = RepairedProgram(proposal)
    for source, statement in proposal.new_statements:
        new = getattr(statement, "value", statement)
        for owner, call in program.calls("unscale_", "step"):
            is_again = call is not new and ast.unparse(call) == ast.unparse(new)
            is_of_scaler = ast.unparse(receiver(call)) == ast.unparse(receiver(new))
            is_late = is_of_scaler and owner is source and call.lineno > statement.lineno
            is_unscaled_twice = is_again and last_name(new) == "unscale_"
            if is_unscaled_twice or (is_late and last_name(new) == "update"):
                yield program.counts_on(owner, call, "the scaler's present state")
