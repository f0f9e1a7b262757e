"""Edits that make a file's keys match a model's, and the proof that all weights then load."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.core.edit import Repair
from suture.core.phrases import count
from suture.edits import editing
from suture.evidence.places import Place
from suture.evidence.process import Process
from suture.probe.evidence.saving import CHECKPOINT, Restored
from suture.proofs.trial import Unproved
from suture.rules.saving.helpers.checkpoint_keys import renamed_prefixes
from suture.rules.saving.helpers.reloading import prove_round_trip
from suture.source.names import assigned_value
from suture.source.syntax import call_argument, last_name


def checkpoint_construction(restore: Place) -> Place | None:
    """The `tf.train.Checkpoint(...)` call whose result `restore` is called on."""
    source, node = restore.source, restore.syntax
    if source is None:
        return None
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        node = assigned_value(source, node.func.value)
        if isinstance(node, ast.Call) and last_name(node) == "Checkpoint":
            return Place(source.location(node), source, node)
    return None


def rename_keys(load: Restored, load_call: Place) -> Iterator[Repair]:
    """Repairs one renamed part. With several, equal shapes do not prove which is which."""
    renaming = renamed_prefixes(load)
    if len(renaming) != 1:
        return
    old, new = renaming.popitem()
    choice = f"{new} may be another part than {old}, of the same shape"
    where = checkpoint_construction(load_call) if load.format == CHECKPOINT else load_call
    if where is None or where.source is None or not isinstance(where.syntax, ast.Call):
        return
    source, call = where.source, where.syntax
    if load.format == CHECKPOINT:
        for item in call.keywords:
            if item.arg == new and old.isidentifier():
                edit = editing.rename_keyword(source, item, old)
                yield Repair(
                    f"restore under the name {old}, as it was saved", (edit,), choice=choice
                )
        return
    state = call_argument(call, "state_dict", 0)
    if state is not None and last_name(call) == "load_state_dict":
        entries = f"for k, v in {editing.operand_text(source, state)}.items()"
        text = f'{{k.replace("{old}.", "{new}.", 1): v {entries}}}'
        yield Repair(
            f"load {old} into {new}", (editing.replace(source, state, text),), choice=choice
        )


def prove_all_loaded(faulty_load: Restored, after: Process) -> str:
    """Prove that a load in the same function as the faulty one gives every weight a value."""
    if faulty_load.site is None:
        return prove_round_trip(after)
    complete = [
        load
        for load in loads_in_function(after, faulty_load.site.function)
        if load.restored_count and not (load.error or load.missing or load.own_values)
    ]
    if not complete:
        raise Unproved("some weights still get no value")
    loaded = count(complete[-1].restored_count, "weight")
    return f"the model now loads {loaded}, and none is missing; {prove_round_trip(after)}"


def loads_in_function(process: Process, function: str) -> list[Restored]:
    """Edits move lines, so the loads of two runs are matched by their function's name."""
    return [load for load in process.all(Restored) if load.site and load.site.function == function]
