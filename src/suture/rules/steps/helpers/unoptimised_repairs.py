"""The ways in which an optimiser comes to lack weights, and the repair of each."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.finding import Finding
from suture.edits import blocks, editing
from suture.evidence.places import Place, call_stack, place
from suture.evidence.process import Process
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Optimiser
from suture.rules.steps.helpers.optimiser_choice import (
    missing_modules,
    steps_on_loss_of,
)
from suture.rules.steps.helpers.weight_names import first_component
from suture.source.files import Source
from suture.source.liveness import reads, stored_names
from suture.source.names import assigned_value, canonical
from suture.source.syntax import call_argument, last_name


@dataclass(frozen=True)
class OptimiserMadeTooEarly:
    """The weights did not exist when the optimiser was made."""

    optimiser: Place
    last_weight_site: Site | None


@dataclass(frozen=True)
class WeightsNotPassed:
    """The weights existed, and were not passed to the optimiser.

    `replaces` says that they belong there in the place of the weights that it has.
    """

    optimiser: Place
    record: Optimiser
    weights: frozenset[int]
    replaces: bool


@dataclass(frozen=True)
class NotRecompiled:
    """A Keras model's weights were unfrozen between `compile` and `fit`."""

    compile_site: Site | None
    fit_site: Site | None


Details = OptimiserMadeTooEarly | WeightsNotPassed | NotRecompiled


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    details = finding.details
    if isinstance(details, NotRecompiled):
        yield from _recompile(process, details)
    elif isinstance(details, OptimiserMadeTooEarly):
        yield from _make_optimiser_later(process, details)
    else:
        yield from _pass_parameters(process, details)


def _recompile(process: Process, details: NotRecompiled) -> Iterator[Repair]:
    """Repeats the `compile` statement before `fit`, in the innermost block that runs both."""
    for site in call_stack(details.fit_site):
        where = place(process.sources, site)
        source, fit_statement = where.source, where.statement
        if source is None or fit_statement is None:
            return
        block = blocks.block_of(source, fit_statement)
        statement = blocks.running_statement(process.sources, details.compile_site, block)
        if not isinstance(statement, ast.Expr) or not isinstance(statement.value, ast.Call):
            continue
        text = editing.statement_text(source, statement)
        optimiser = call_argument(statement.value, "optimizer", 0)
        if last_name(statement.value) == "compile" and isinstance(optimiser, ast.Name):
            # An optimiser that has been used knows only the weights that it had then.
            new_optimiser = source.segment(assigned_value(source, optimiser))
            text = _replace_argument(text, optimiser.id, new_optimiser)
        edit = editing.insert_before(source, fit_statement, text)
        yield Repair("compile the model again", (edit,))
        return


def _replace_argument(call_text: str, name: str, replacement: str) -> str:
    """The text of a call, with the first argument that is just this name replaced."""
    as_argument = rf"(?<=[(=\s]){name}(?=\s*[,)])"
    return replacement.join(re.split(as_argument, call_text, maxsplit=1))


def _make_optimiser_later(process: Process, details: OptimiserMadeTooEarly) -> Iterator[Repair]:
    """Makes the optimiser and its schedulers after the last weight."""
    source, assignment = details.optimiser.source, details.optimiser.statement
    if source is None or assignment is None:
        return
    names = stored_names(assignment)
    if not names:
        return
    block = blocks.block_of(source, assignment)
    anchor = blocks.running_statement(process.sources, details.last_weight_site, block)
    if anchor is None or anchor.lineno <= assignment.lineno:
        return
    between = block[block.index(assignment) + 1 : block.index(anchor) + 1]
    users = [statement for statement in between if reads([statement], names[0])]
    schedulers = [statement for statement in users if _makes_scheduler(source, statement)]
    moved = [assignment, *schedulers]
    text = "\n".join(editing.statement_text(source, statement) for statement in moved)
    edits = [editing.insert_after(source, anchor, text)]
    if users == schedulers:  # otherwise the code in between still needs the first optimiser
        edits += [editing.remove_statement(source, statement) for statement in moved]
    choice = "" if users == schedulers else "the first optimiser may have a state that has to stay"
    yield Repair("make the optimiser once the model is complete", tuple(edits), choice=choice)


def _makes_scheduler(source: Source, statement: ast.stmt) -> bool:
    value = getattr(statement, "value", None)
    return isinstance(value, ast.Call) and "lr_scheduler" in canonical(source, value.func)


def _pass_parameters(process: Process, details: WeightsNotPassed) -> Iterator[Repair]:
    """Gives `Optimiser(model.parameters())` the missing weights, and no others."""
    source, call = details.optimiser.source, details.optimiser.syntax
    if source is None or not isinstance(call, ast.Call):
        return
    argument = call_argument(call, "params", 0)
    if not isinstance(argument, ast.Call) or last_name(argument) != "parameters":
        return
    kept = set() if details.replaces else set(details.record.weights)
    modules = missing_modules(process, set(details.weights), kept)
    if not modules or not (details.replaces or _is_only_choice(process, details)):
        return
    groups = [f"{module}.parameters()" for module in modules]
    current = source.segment(argument)
    is_part = any(current.startswith((f"{module}.", f"{module}[")) for module in modules)
    if kept and not is_part:
        groups.insert(0, current)
    text = groups[0] if len(groups) == 1 else "[*" + ", *".join(groups) + "]"
    summary = "its own network" if details.replaces else "the missing weights"
    choice = "" if details.replaces else "those weights may be meant to stay as they are"
    edit = editing.replace(source, argument, text)
    yield Repair(f"give the optimiser {summary}", (edit,), choice=choice)


def _is_only_choice(process: Process, details: WeightsNotPassed) -> bool:
    """Whether the weights belong with this optimiser: by their model, or else by their loss."""
    record, weights = details.record, set(details.weights)
    rivals = [each for each in process.all(Optimiser) if each.id != record.id]
    rivals = [each for each in rivals if steps_on_loss_of(process, each, weights)]
    models = set(map(first_component, process.weight_names(weights)))

    def has_their_model(optimiser: Optimiser) -> bool:
        return models <= set(map(first_component, process.weight_names(optimiser.weights)))

    if has_their_model(record):
        return not any(map(has_their_model, rivals))
    return not rivals
