"""Another spelling of a name, a keyword or a key: nothing still goes by the old one."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.call_graph import Code
from suture.fix.shapes.old_names import respelling, still_named, unedited_strings
from suture.fix.shapes.program import SHOWN, Program
from suture.source.files import Source
from suture.source.names import assigned_value
from suture.source.syntax import is_stored, last_name
from suture.source.uses import Node

_SET_THE_RATE = ("ReduceLROnPlateau", "LearningRateScheduler")
_MAX_DECAY = 0.01  # this halves the rate in 100 steps; more is meant for epochs, or as a factor
_OF_EAGER_CODE = ("GradientTape", "numpy", "fit")


def removed_name(proposal: Proposal) -> Iterator[str]:
    program, details = Program(proposal), proposal.finding.details
    yield from respelling(proposal)
    if details.is_graph_mode:
        # In compatibility mode, calls such as `tf.nn.dropout` read their arguments in another way.
        if not program.attributes("Session", "InteractiveSession", "MonitoredTrainingSession"):
            yield "no session runs a graph, so the rest may be written for TensorFlow 2"
        yield from program.none_of(program.attributes(*_OF_EAGER_CODE), "TensorFlow 2")
    repaired = Code(proposal.sources)
    for use in (use for use in details.uses if use.row.is_method):
        call, name = details.source.parents[use.node], use.node.attr
        if name.endswith("_generator") and len(getattr(call, "args", ())) > 1:
            yield program.counts_on(details.source, call, "the old order of the arguments")
        for source, method in repaired.nodes(ast.FunctionDef):
            if method.name == name:
                yield still_named(proposal, source, method, name)
        for source, member in repaired.attributes(name):
            if is_stored(member) and last_name(member.value) not in ("self", "args"):
                yield still_named(proposal, source, member, name)


def removed_keyword(proposal: Proposal) -> Iterator[str]:
    program, details = Program(proposal), proposal.finding.details
    yield from respelling(proposal)
    for use in (details.use, *details.others):
        if use.entry.holder is not use.call:
            yield from _shared_options(program, use.entry.source, use.entry.holder, use.call)
        for source, node, text in unedited_strings(proposal):
            if text == use.row.keyword and use.row.replacement and _is_of_a_group(source, node):
                yield still_named(proposal, source, node, text)
        number = getattr(assigned_value(use.entry.source, use.entry.value), "value", 0)
        if use.row.keyword == "decay" and isinstance(number, float) and number > _MAX_DECAY:
            yield f"a decay of {number} for each step would soon end training"
    if "InverseTimeDecay" in proposal.added:
        yield from program.only_shown(program.attributes("learning_rate", "lr"), "a plain rate")
        yield from program.none_of(program.calls(*_SET_THE_RATE), "a plain rate")


def _shared_options(
    program: Program, source: Source, holder: ast.AST, call: ast.Call
) -> Iterator[str]:
    """A dictionary of options is only filled, shown, and given to the call that refuses one."""
    options: list[Node] = [(source, holder)]
    if isinstance(holder, ast.Assign) and isinstance(holder.targets[0], ast.Subscript):
        options = program.behind(source, holder.targets[0].value)
    for use in program.uses(options, {"dict()", ".copy"}):
        is_indexed = isinstance(getattr(use.node, "slice", None), ast.Constant)
        if not (use.node is call or is_indexed):
            yield from program.only([use], {*SHOWN, ".update"}, "the old keyword")


def _is_of_a_group(source: Source, key: ast.Constant) -> bool:
    """A group of an optimiser takes any key, and ignores those that it does not know."""
    user = source.parents[key]
    is_set = is_stored(user)
    keys = [getattr(each, "value", None) for each in getattr(user, "keys", ())]
    return is_set or "params" in keys


def changed_usage(proposal: Proposal) -> Iterator[str]:
    """A callback that monitors the old name of a metric finds nothing, and goes on."""
    for word in sorted(proposal.removed):
        for source, node, text in unedited_strings(proposal):
            if re.search(rf"^(val_)?{re.escape(word)}$|\{{(val_)?{re.escape(word)}[:}}]", text):
                yield still_named(proposal, source, node, word)
