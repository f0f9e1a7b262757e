"""Code that no trial ran, behind a flag or in another file, counts on what an edit changes."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator

from suture.core.facets import Direction, Facet
from suture.core.finding import Stage
from suture.evidence.other_files import files_that_ran, saved_names
from suture.fix.proposal import Proposal
from suture.fix.shapes.program import LOADS_WEIGHTS
from suture.probe.evidence.saving import Saved
from suture.rules.modes.helpers import intent
from suture.source.definition_chains import called_function
from suture.source.files import Source, span
from suture.source.loops import loops_around, takes_gradients
from suture.source.syntax import (
    enclosing,
    last_name,
    names_in,
    scope_of,
    statement_at,
    statement_of,
)

_LOADS = re.compile(r"load|restore")
# These keep the keys and the values of what is saved.
_SAME_CONTENT = {"deepcopy", "clone", "float", "int", "contiguous", "as_tensor"}
# These decide what a model's outputs mean.
_ACTIVATION = re.compile(r"softmax|sigmoid|relu|tanh", re.IGNORECASE)
_LAYOUT_OPTIONS = {"batch_first", "return_sequences"}


def doubts(proposal: Proposal) -> Iterator[str]:
    if proposal.may_change(Facet.EVALUATION_MODES, Direction.LOST):
        yield from _needs_training_mode(proposal)
    if proposal.finding.stage is Stage.SAVE and not proposal.added & _SAME_CONTENT:
        yield from _reads_the_file(proposal)
    if proposal.resized or "resize_token_embeddings" in proposal.added:
        yield from _loads_the_old_size(proposal)
    yield from _builds_the_model(proposal)


def _unrun_calls(proposal: Proposal) -> Iterator[tuple[Source, ast.Call]]:
    for source in proposal.sources:
        for call in source.nodes(ast.Call):
            if not (proposal.has_run(source, call) or proposal.is_edited(source, call)):
                yield source, call


def _needs_training_mode(proposal: Proposal) -> Iterator[str]:
    """It trains, draws samples with dropout, or refreshes statistics, and sets no mode itself."""
    stays_switched = "eval" in proposal.added and "train" not in proposal.added
    start = {source.path: statement.lineno for source, statement in proposal.new_statements}
    for source, call in _unrun_calls(proposal):
        statement, loops = statement_of(source, call), loops_around(source, call)
        function = called_function(source, call)
        block = enclosing(source, call, ast.If, ast.FunctionDef) or source.tree
        code = [block, *([function] if function else [])]
        if "eval" in proposal.added:
            is_before = isinstance(block, ast.If) and call.lineno < start.get(source.path, 0)
            sets_mode = any(_switches_to_training(each) for each in code)
            if is_before or sets_mode or not stays_switched or source.path not in start:
                continue
        if last_name(call) in proposal.model_names:
            is_discarded = isinstance(statement, ast.Expr) and statement.value is call
            samples = intent.repeats_on_same_input(source, call)
            samples = samples or intent.is_in_monte_carlo_code(source, call)
            trains = bool(loops) and (is_discarded or takes_gradients(source, loops[0]))
        else:
            samples, trains = False, function is not None and takes_gradients(source, function)
        if samples or (trains and stays_switched):
            yield f"{proposal.where(source, call)} did not run, and may need training mode"


def _switches_to_training(code: ast.AST) -> bool:
    calls = (node.func for node in ast.walk(code) if isinstance(node, ast.Call))
    return any(isinstance(call, ast.Attribute) and call.attr == "train" for call in calls)


def _reads_the_file(proposal: Proposal) -> Iterator[str]:
    """A save writes other keys, another format or another name."""
    before, edited = proposal.before, [statement for _, statement in proposal.old_statements]
    assigned = {name for s in edited for t in getattr(s, "targets", []) for name in names_in(t)}
    names = saved_names(before) - saved_names(proposal.after)
    for saved in before.all(Saved):
        source = before.sources.get(saved.site.file) if saved.site else None
        save = statement_at(source, saved.site.line) if source and saved.site else None
        is_model = "state_dict" not in {name for each in edited for name in names_in(each)}
        if save is not None and (save in edited or (assigned & names_in(save) and not is_model)):
            names.add(os.path.basename(saved.path))
    names.discard("")
    for source, call in _unrun_calls(proposal):
        if _LOADS.match(last_name(call)) and any(name in source.text for name in names):
            place = proposal.where(source, call)
            yield f"{place} did not run, and may load {min(names)} as it was saved until now"


def _loads_the_old_size(proposal: Proposal) -> Iterator[str]:
    """One model is resized where it stands, and code that builds its own loads its weights."""
    edited = proposal.new_statements
    functions = [enclosing(source, statement, ast.FunctionDef) for source, statement in edited]
    if any(enclosing(source, statement, ast.ClassDef) for source, statement in edited):
        return
    shared = {function.name for function in functions if function}
    names = saved_names(proposal.last)
    for source, call in _unrun_calls(proposal):
        if last_name(call) not in LOADS_WEIGHTS:
            continue
        scope = scope_of(source, call)
        is_same_model = any(scope_of(*each) is scope for each in edited) or shared & names_in(scope)
        if not is_same_model and any(name in source.text for name in names):
            yield f"{proposal.where(source, call)} did not run, and may load into the old size"


def _builds_the_model(proposal: Proposal) -> Iterator[str]:
    """Another script uses a class whose inputs or outputs now mean something else."""
    tokens = proposal.added | proposal.removed
    is_other_model = proposal.changes_values or proposal.has_changed(Facet.SHAPES)
    is_other_model |= proposal.finding.rule == "unknown-axis" and "None" in proposal.removed
    if proposal.subject != "losses" and is_other_model and not _only_switches_mode(proposal):
        yield from _serves_the_model(proposal)
    is_for_all = any(p.facet is Facet.PROBABILITIES and not p.direction for p in proposal.permits)
    if not (tokens & _LAYOUT_OPTIONS or (is_for_all and any(map(_ACTIVATION.search, tokens)))):
        return
    definitions = {
        definition.name
        for source, statement in proposal.new_statements
        for definition in source.tree.body
        if isinstance(definition, (ast.ClassDef, ast.FunctionDef))
        and definition.lineno <= statement.lineno <= span(definition)[2]
    }
    ran = proposal.last.derived(files_that_ran)
    for source, call in _unrun_calls(proposal):
        if source not in ran and last_name(call) in definitions:
            place = proposal.where(source, call)
            yield f"{place} did not run, and may count on {last_name(call)} as it was"


def _only_switches_mode(proposal: Proposal) -> bool:
    """The script gets an `eval()` or a `train()`, and the model's class stays as it is."""
    in_a_class = any(enclosing(*each, ast.ClassDef) for each in proposal.new_statements)
    return bool(proposal.added & {"eval", "train"}) and not (proposal.removed or in_a_class)


def _serves_the_model(proposal: Proposal) -> Iterator[str]:
    """Another script loads the model, and prepares its inputs and reads its outputs as before."""
    ran, names = proposal.last.derived(files_that_ran), saved_names(proposal.last)
    for source, call in _unrun_calls(proposal):
        is_loaded = _LOADS.match(last_name(call)) or last_name(call) == "InferenceSession"
        if source not in ran and is_loaded and any(name in source.text for name in names):
            place = proposal.where(source, call)
            yield f"{place} did not run, and may count on the model as it was"
