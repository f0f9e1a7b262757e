"""An edit of a layer is made for one of its calls, and reaches all that use it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from suture.fix.shapes.values.edited_tensors import EditedTensors
from suture.fix.shapes.values.producers import prepared_alike
from suture.fix.shapes.values.use_kinds import RUNS_A_MODEL
from suture.probe.evidence.dataflow import Call, Weight
from suture.probe.evidence.training import Backward
from suture.source.syntax import ancestors, last_name, names_in, scope_of
from suture.source.uses import Use

_LOADS = re.compile(r"load(?!_state_dict)|from_pretrained|create_model|set_weights|restore|copy_")


def used_as_a_whole(edited: EditedTensors, calls: Iterable[Call]) -> Iterator[str]:
    """The layers of these calls run in one place each, and their model gets one kind of input."""
    for call in {call.layer: call for call in calls}.values():
        around = list(edited.uses_around(call.id))
        for layer, uses in around:
            runs = [use for use in uses if use.how in RUNS_A_MODEL]
            for use in uses:
                if use not in runs and use.how != "Bidirectional" and not _initialises(use):
                    yield edited.counts_on(use, f"{edited.run.layer_name(layer.id)} as it was")
            if layer is around[-1][0]:
                fits = edited.calls("fit", "evaluate")
                is_keras = any(each.symbolic_call_site for each in edited.run.layers.values())
                runs += [Use(s, c, c, "fit") for s, c in fits if is_keras]
                # Past a layer, each feature has its place however the input was prepared.
                is_past_a_layer = not edited.graph.from_weights.isdisjoint(call.inputs[:1])
                if edited.proposal.finding.rule == "batch-axis" or not is_past_a_layer:
                    yield from prepared_alike(edited, runs)
            elif len(runs) > 1:
                yield edited.has(runs[-1].source, runs[-1].node, "calls the same layer")
    yield from one_model(edited)
    for source, listing in edited.calls("state_dict", "parameters"):
        user = source.parents[listing]
        outer = source.parents[user]
        is_picked = last_name(user) == "list" and isinstance(outer, ast.Subscript)
        is_read = last_name(user) == "next" and last_name(outer) not in ("device", "dtype")
        if isinstance(user, ast.Subscript) or is_read or is_picked:
            yield edited.has(source, user, "may count on the weights as they were")


def _initialises(use: Use) -> bool:
    around = ancestors(use.source, use.value)
    return any(isinstance(each, ast.Call) and "init" in ast.unparse(each.func) for each in around)


def one_model(edited: EditedTensors) -> Iterator[str]:
    """A class or a function that makes layers from its arguments is given only one set of them."""
    kinds = {layer.kind for layer in edited.run.layers.values()}
    for source, statement in edited.statements:
        function = scope_of(source, statement)
        owner = source.parents.get(function)
        maker = owner if isinstance(owner, ast.ClassDef) else function
        given = {each.arg for each in ast.walk(maker) if isinstance(each, ast.arg)} - {"self"}
        layers = (n for n in ast.walk(maker) if isinstance(n, ast.Call) and last_name(n) in kinds)
        if any(names_in(layer) & given for layer in layers):
            callers = {ast.unparse(c): (s, c) for s, c in edited.calls(getattr(maker, "name", "?"))}
            for caller, call in list(callers.values())[1:]:
                yield edited.has(caller, call, "makes another model, which would change too")


def starts_untrained(edited: EditedTensors) -> Iterator[str]:
    """Stored weights were trained for one size and one order of the axes."""
    if not any(_LOADS.match(last_name(call)) for _, call in edited.nodes(ast.Call)):
        return  # a copy of a layer or a model counts as loaded too
    for record in takewhile(lambda each: not isinstance(each, Backward), edited.run.records):
        if isinstance(record, Weight) and record.loaded and record.shape:
            name = edited.run.weight_names([record.id])[0]
            yield f"{name} is loaded, and may count on the old layout"


def has_no_statistics(edited: EditedTensors) -> Iterator[str]:
    """Training mode, which is passed for the sake of an activation, would also update them."""
    for layer in edited.run.layers.values():
        if layer.kind.startswith("BatchNorm"):
            yield f"{edited.run.layer_name(layer.id)} may be meant to keep its statistics"
