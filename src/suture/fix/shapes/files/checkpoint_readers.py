"""A file gets other contents, or is loaded in another way: what is done with all that is read."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes import model_writes, run_order
from suture.fix.shapes.program import LOADS_WEIGHTS, Program, all_have_run
from suture.fix.shapes.writes import changing, free_variables
from suture.probe.evidence.saving import Restored
from suture.probe.evidence.training import Backward, Fit, Update
from suture.rules.saving.checkpoint_mismatch import WeightsUsedAsModel
from suture.rules.saving.helpers.definitions import UserCall
from suture.rules.saving.key_prefix import LoadAtOtherLevel
from suture.rules.saving.save_refused import RefusedTensors
from suture.source import uses
from suture.source.files import Source
from suture.source.names import assigned_value
from suture.source.syntax import (
    LOOPS,
    call_argument,
    is_stored,
    last_name,
    names_in,
    receiver,
    statement_of,
    stored_value,
)
from suture.source.uses import Node, Use

LOADS = (*LOADS_WEIGHTS, "load_model", "restore")
_OTHER_LOADERS = ("np", "numpy", "json", "yaml", "jit", "pickle", "joblib", "onnx", "saved_model")
_OF_WEIGHTS = re.compile(r"model|state|weights|net|ema")
_BOOKKEEPING = re.compile(
    r"epoch|step|iter|opt|sched|rng|random|loss|acc|best|arg|config|name|hist"
)
_SAME_DICT = {"deepcopy()", "dict()", ".copy"}
_SHOWS_KEYS = {"print()", "len()", uses.FORMATTED, uses.RETURNED}
_RESTORES = {"load_state_dict()", "save()", "save_file()", *_SHOWS_KEYS}


def loaded(program: Program) -> list[Node]:
    """What `torch.load` and safetensors return."""
    return [
        (source, call)
        for source, call in program.calls("load", "load_file")
        if not program.definitions(source, call.func)
        if last_name(receiver(call)) not in _OTHER_LOADERS
    ]


def _key_of(use: Use) -> object:
    """The constant by which a value is indexed, or None."""
    match use.node:
        case ast.Subscript(value=use.value, slice=ast.Constant(value=key), ctx=ast.Load()):
            return key
        case ast.Compare(left=ast.Constant(value=str() as key), ops=[ast.In() | ast.NotIn()]):
            return key
    return None


def only_restored(program: Program, weights: list[Node], what: str) -> Iterator[str]:
    """Weights go whole to a load or a save. Entries beside them, such as an epoch, go anywhere."""
    for use in program.follow(weights, lambda use: _holders(program, use), _SAME_DICT):
        if not (_is_entry(use) or _is_put_in(use)):
            yield from program.only([use], _RESTORES, what)


def _holders(program: Program, use: Use) -> list[Node]:
    """The dictionary that weights are put in, or the entry that they are taken from."""
    if isinstance(use.node, ast.Subscript) and _is_put_in(use):
        return program.behind(use.source, use.node.value)
    is_taken = (
        use.takes_an_item and _is_entry(use) and _are_weights(program, use, str(_key_of(use)))
    )
    return [use.result] if is_taken or isinstance(use.node, ast.Dict) else []


def _is_put_in(use: Use) -> bool:
    has_a_key = isinstance(getattr(use.node, "slice", None), ast.Constant)
    return isinstance(use.node, ast.Dict) or (use.how == uses.IN_A_DICT and has_a_key)


def _is_entry(use: Use) -> bool:
    """Whether it asks for an entry of a checkpoint. The name of a weight has a dot."""
    key = _key_of(use)
    return isinstance(key, str) and "." not in key


def _are_weights(program: Program, entry: Use, key: str) -> bool:
    is_loaded = any(use.how == "load_state_dict()" for use in program.uses([entry.result]))
    return is_loaded or bool(_OF_WEIGHTS.search(key) and not _BOOKKEEPING.search(key))


def revived_load(proposal: Proposal) -> Iterator[str]:
    """A load gets to weights that it did not reach, and nothing else sets or picks any."""
    program = Program(proposal)
    details = proposal.finding.details
    files = loaded(program)
    if isinstance(details, WeightsUsedAsModel):
        files = [each for each in files if each[1] is not details.load_call.node]
    yield from only_restored(program, files, "the keys as they are")
    yield from all_have_run(proposal, LOADS, "the keys as they are")
    for load in proposal.last.all(Restored):
        if load.missing and not load.error:
            yield f"{load.missing[0].name} would still get no value from a load"
    if isinstance(details, WeightsUsedAsModel):
        # The new model is built by a copy of another line, and has only its weights from the file.
        source = details.load_call.source
        reads = [(source, each) for each in source.nodes(ast.Name) if each.id in proposal.added]
        target = names_in(statement_of(source, details.load_call.node) or source.tree)
        yield from changing(program, [each for each in reads if each[1].id not in target])
    elif isinstance(details, LoadAtOtherLevel):
        yield from _left_behind(program, details)
    if isinstance(details, WeightsUsedAsModel) or not proposal.finding.crash:
        yield from model_writes.doubts(program)
    if not proposal.finding.crash and trains_after_a_load(proposal):
        yield "training follows the load, so a part such as the head may be meant to start anew"


def _left_behind(program: Program, details: LoadAtOtherLevel) -> Iterator[str]:
    """What is around the weights, in the file or in their wrapper, is not needed to predict."""
    read = {_key_of(use) for use in program.uses(loaded(program))}
    nested = details.load.nested
    for _, entries in program.nodes(ast.Dict):
        keys = [str(getattr(key, "value", "")) for key in entries.keys]
        if not nested or nested not in keys:
            continue
        for key in keys:
            if key not in (nested, *read) and not _BOOKKEEPING.search(key):
                yield f"nothing reads the checkpoint's `{key}`, which the model may need too"
    parts = details.mismatch.only_in_file if details.mismatch else ()
    for source, part in program.attributes(*parts):
        call = source.parents[part]
        if isinstance(call, ast.Call) and call.func is part:
            given = (assigned_value(source, each) for each in call.args)
            is_prepared = any(isinstance(each, (ast.BinOp, ast.Call)) for each in given)
            if is_prepared or isinstance(source.parents[call], (ast.BinOp, ast.Attribute)):
                yield program.counts_on(source, source.parents[call], "the wrapper being served")


def trains_after_a_load(proposal: Proposal) -> bool:
    records = proposal.last.records
    later = itertools.dropwhile(lambda record: not isinstance(record, Restored), records)
    return any(isinstance(record, (Backward, Update, Fit)) for record in later)


def plain_data(proposal: Proposal) -> Iterator[str]:
    """Each entry is read by its key. An array is made one again, and a number acts as it did."""
    program, parts = Program(proposal), proposal.finding.details.parts
    edited = {node for _, node, _ in proposal.edited_nodes}
    kinds = {
        part.obstacle.path[0].strip("[]'\""): part.obstacle.kind
        for part in parts
        if part.holder.syntax in edited and part.obstacle.path
    }
    for part in parts:
        if part.holder.syntax in edited:
            yield from _only_saved(program, part.holder.source, part.holder.syntax)
        is_of_items = part.holder.syntax in edited and part.steps and part.steps[-1][1].isdigit()
        if is_of_items and not part.obstacle.kind.startswith("numpy.float"):
            yield f"the other items of {part.obstacle.path[0]} may be of another type"
        if part.obstacle.kind == "numpy.ndarray" and len(part.obstacle.path) > 1:
            yield f"what reads {part.obstacle.path[0]} may count on the array in it"
    for use in program.uses(loaded(program)) if kinds else ():
        kind, what = kinds.get(str(_key_of(use))), "the types in the file"
        if _key_of(use) is None:
            yield from program.only([use], _RESTORES, what)
        elif kind and isinstance(use.node, ast.Subscript) and use.node not in edited:
            if kind.startswith(("numpy.float", "numpy.int", "numpy.uint", "builtins.")):
                yield from _as_a_number(program, use, what)
            else:
                yield from program.only(program.uses([use.result]), {*_SHOWS_KEYS, "str()"}, what)


def _only_saved(program: Program, source: Source, value: ast.expr) -> Iterator[str]:
    """A dictionary that gets a converted value is saved at once, and has no other reader."""
    statement = statement_of(source, value)
    if not isinstance(statement, ast.Assign):
        return
    for use in program.uses([(source, statement.targets[0])]):
        if not is_stored(use.node):
            yield from program.only([use], {"save()"}, "the dictionary's old types")
    for owner, later in run_order.later(program, source, statement):
        if "save" in program.called_by(owner, later) and not isinstance(later, LOOPS):
            return
        if isinstance(later, LOOPS) or names_in(later) & names_in(value):
            yield f"`{ast.unparse(value)}` may change before the save, and would be copied early"


def _as_a_number(program: Program, read: Use, what: str) -> Iterator[str]:
    """Python's numbers lack NumPy's methods, and do not broadcast over a list."""
    for use in program.uses([read.result]):
        sides = (
            assigned_value(use.source, each)
            for each in ast.iter_child_nodes(use.node)
            if isinstance(each, ast.expr)
        )
        is_beside_a_list = use.how in (uses.COMPUTED, uses.COMPARED) and any(
            isinstance(each, (ast.List, ast.ListComp)) or last_name(each) in ("list", "tolist")
            for each in sides
        )
        if is_beside_a_list or (use.how.startswith(".") and use.how != ".append"):
            yield program.counts_on(use.source, use.node, what)


def refused_save(proposal: Proposal) -> Iterator[str]:
    program = Program(proposal)
    if isinstance(proposal.finding.details, RefusedTensors):
        for source, call in program.calls("load_state_dict"):
            if call_argument(call, "assign", 2) is not None:
                yield program.counts_on(source, call, "tied tensors in the file")
    else:
        names = program.attributes("name", "path", "exclude_from_weight_decay")
        names = [(source, node) for source, node in names if last_name(node.value) != "os"]
        yield from program.only_shown(names, "the weights' old names")


def moved_function(proposal: Proposal) -> Iterator[str]:
    """A function is given its variables once, where it read them at each call."""
    program, details = Program(proposal), proposal.finding.details
    function = getattr(details, "function", details)
    if isinstance(function, UserCall):  # `parameters()` becomes `state_dict()`
        yield from only_restored(program, loaded(program), "a list of tensors")
        return
    reads = free_variables(function.source, function.node)
    yield from changing(program, reads)
    for source, read in reads:
        for owner, store in program.stores(source, read):
            made = stored_value(owner, store)
            if isinstance(made, ast.Call) and last_name(made) in ("Variable", "Parameter"):
                yield f"`{ast.unparse(read)}` is a weight, which the function would not keep"


def registered(proposal: Proposal) -> Iterator[str]:
    """A registered object has another name in the file."""
    yield from all_have_run(proposal, ["load_model"], "the plain name in the file")
