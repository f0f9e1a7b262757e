"""Other code takes the very thing that an edit changes: a variable, a tensor, a size or a mode."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator

from suture.core.edit import Edit
from suture.core.facets import Direction, Facet
from suture.evidence.facets.identity import Identities
from suture.fix.choices import connections, input_size
from suture.fix.proposal import Proposal, edited_variable, names_in
from suture.rules.modes.helpers.intent import repeats_on_same_input
from suture.source.files import Source
from suture.source.loops import loops_around, takes_gradients
from suture.source.syntax import (
    dotted_name,
    enclosing,
    last_name,
    scope_of,
    statement_at,
    statement_of,
)
from suture.source.use_def import name_definitions
from suture.source.uses import calls_of

_CASTS = {"float", "long", "double", "cast", "to"}
# What these return shares its memory with the tensor, or holds the tensor itself.
_SHARES_MEMORY = ("detach", "data", "view", "reshape", "flatten", "T", "t", "transpose", "numpy")
_COUNTS = ("eye", "one_hot", "randint", "zeros", "ones", "rand", "randn", "view", "reshape")
_TESTS_EQUALITY = re.compile(r"allclose\(|assert_close\(|\.equal\(")
_NUMPY = {"np", "numpy"}
_OWN_METHODS = ("__init__", "build", "forward", "call")
_MAKES_A_TENSOR = re.compile(r"zeros|ones|randn?|empty|full|view|reshape|Input")


def doubts(proposal: Proposal) -> Iterator[str]:
    if proposal.subject == "api" and "eval" not in proposal.added:
        return
    if proposal.subject == "losses" and not proposal.added & _CASTS:
        for source, edit in proposal.edits:
            yield from _unconverted_labels(proposal, source, edit)
    if proposal.subject == "gradients" and "detach" not in proposal.added:
        yield from _other_names_of_the_tensor(proposal)
    if proposal.may_change(Facet.EVALUATION_MODES, Direction.LOST):
        yield from _calls_that_should_differ(proposal)
    if proposal.finding.rule == "unsaved-state":
        yield from _set_for_each_model(proposal)
    if proposal.finding.rule == "dropout-always-on":
        yield from _draws_of_dropout(proposal)
    if proposal.finding.rule == "symbolic-value" and proposal.removed & _NUMPY:
        yield from _constants_of_a_loss(proposal)
    yield from _shared_objects(proposal)
    yield from _old_sizes(proposal)
    yield from _old_input_sizes(proposal)
    if proposal.added & {"deepcopy", "clone"} and proposal.subject == "saving":
        yield from _writes_through_the_alias(proposal)
        yield from _other_snapshots(proposal)


def _unconverted_labels(proposal: Proposal, source: Source, edit: Edit) -> Iterator[str]:
    """Labels are converted for the loss, and compared with predictions as they were."""
    name, last = edited_variable(source, edit), proposal.last.sources.get(source.path) or source
    tests = [n for n in last.nodes(ast.Compare) if isinstance(n.ops[0], (ast.Eq, ast.NotEq))]
    pairs: list[tuple[ast.expr, list[ast.expr]]] = [(n, [n.left, *n.comparators]) for n in tests]
    pairs += [(n, [n.left, n.right]) for n in last.nodes(ast.BinOp) if isinstance(n.op, ast.Sub)]
    for node, sides in pairs if name else []:
        # Labels with other values are as wrong under any other name.
        is_renumbered = isinstance(node, ast.Compare) and proposal.finding.rule == "label-domain"
        is_compared = all(map(names_in, sides)) and (
            is_renumbered or name in map(dotted_name, sides)
        )
        # A column of labels is rightly compared with a column of predictions.
        suits_a_column = "keepdim" in ast.unparse(node) or isinstance(node, ast.BinOp)
        if "squeeze" in proposal.added and suits_a_column:
            continue
        if is_compared and not proposal.is_edited(last, node):
            yield f"{proposal.where(last, node)} uses `{name}` too, and would not convert it"


def _other_names_of_the_tensor(proposal: Proposal) -> Iterator[str]:
    """A write in place becomes a new tensor, which the caller or another variable does not see."""
    for source, statement in proposal.new_statements:
        if not isinstance(statement, ast.Assign) or not proposal.finding.crash:
            continue
        name, scope = dotted_name(statement.targets[0]), scope_of(source, statement)
        read = next((n for n in ast.walk(statement.value) if getattr(n, "id", None) == name), None)
        if read is None or proposal.may_change(Facet.LOSS_TERMS):
            continue
        returns = any(isinstance(each, ast.Return) and each.value for each in ast.walk(scope))
        parameters = scope.args.args if isinstance(scope, ast.FunctionDef) else []
        if name in [parameter.arg for parameter in parameters] and not returns:
            yield f"the caller would no longer see the change to `{name}`"
        definitions = name_definitions(source, name, read)
        for held in (definition.node for definition in definitions):
            is_assigned = isinstance(source.parents.get(held), ast.Assign)
            if is_assigned and isinstance(held, (ast.Subscript, ast.Attribute, ast.Name)):
                yield f"`{ast.unparse(held)}` would no longer see the change to `{name}`"
        for use in ast.walk(scope):
            if not (isinstance(use, ast.Name) and use.id == name and use.lineno < statement.lineno):
                continue
            is_same = name_definitions(source, name, use) == definitions
            if is_same and isinstance(use.ctx, ast.Load) and _is_kept(source, use):
                yield f"{proposal.where(source, use)} keeps `{name}`, and would not see the change"


def _is_kept(source: Source, value: ast.AST) -> bool:
    """Whether a tensor, or a view of it, is stored in a variable or a list."""
    user = source.parents[value]
    if isinstance(user, ast.Call):
        return _is_kept(source, user) if user.func is value else last_name(user) == "append"
    if isinstance(user, ast.Attribute):
        return user.attr in _SHARES_MEMORY and _is_kept(source, user)
    if isinstance(user, (ast.Subscript, ast.Tuple, ast.List, ast.Dict)):
        return _is_kept(source, user)
    return isinstance(user, ast.Assign) and user.value is value


def _calls_that_should_differ(proposal: Proposal) -> Iterator[str]:
    """The script gives the same input to a model twice, which has a point only with dropout on."""
    for source in proposal.sources:
        calls = [call for call in source.nodes(ast.Call) if last_name(call) in proposal.model_names]
        calls.sort(key=lambda call: call.lineno)
        for first, second in itertools.pairwise(calls):
            is_in_a_row = second.lineno - first.lineno <= 1
            is_training = any(takes_gradients(source, loop) for loop in loops_around(source, first))
            nearby = " ".join(source.lines[first.lineno - 1 : second.lineno + 1])
            is_a_test = bool(_TESTS_EQUALITY.search(nearby))
            if (
                is_in_a_row
                and not (is_training or is_a_test)
                and ast.dump(first) == ast.dump(second)
            ):
                text = ast.unparse(first)
                yield f"`{text}` is called twice in a row, perhaps for two draws of its dropout"


def _draws_of_dropout(proposal: Proposal) -> Iterator[str]:
    for source in proposal.sources:
        for call in source.nodes(ast.Call):
            if last_name(call) in proposal.model_names and repeats_on_same_input(source, call):
                yield f"{proposal.where(source, call)} repeats a call, perhaps for draws of dropout"


def _constants_of_a_loss(proposal: Proposal) -> Iterator[str]:
    """NumPy's results carry no gradient, which is surely a fault only if nothing else does."""
    for source, statement in proposal.old_statements:
        function = scope_of(source, statement)
        if not isinstance(function, ast.FunctionDef) or function.name == "__call__":
            continue
        calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
        in_numpy = {n for call in calls if _NUMPY & names_in(call.func) for n in ast.walk(call)}
        reads = [
            n for n in ast.walk(function) if isinstance(n, ast.Name) and type(n.ctx) is ast.Load
        ]
        given = {n.id for n in reads if n in in_numpy} & names_in(statement)
        parameters = [each.arg for each in function.args.args if each.arg != "self"]
        labels = parameters[:1] if len(parameters) > 1 and function.name != "call" else []
        stored = {n.id for n in ast.walk(function) if isinstance(n, ast.Name) and n not in reads}
        for name in sorted(given & {*parameters, *stored} - {*labels}):
            elsewhere = any(n.id == name and n not in in_numpy for n in reads)
            if elsewhere and (name in parameters or not _is_from_numpy(function, name)):
                yield f"what NumPy made of `{name}` may be meant to carry no gradient"


def _is_from_numpy(function: ast.FunctionDef, name: str) -> bool:
    assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
    return any(name in names_in(a.targets[0]) and _NUMPY & names_in(a.value) for a in assignments)


def _shared_objects(proposal: Proposal) -> Iterator[str]:
    """A setting, a loader or an activation is changed for the sake of one of its several uses."""
    for source, edit in proposal.edits:
        statement = statement_at(source, edit.location.line)
        if not isinstance(statement, ast.Assign):
            continue
        targets, values = statement.targets[:1], [statement.value]
        if isinstance(targets[0], ast.Tuple) and isinstance(values[0], ast.Tuple):
            targets, values = targets[0].elts, values[0].elts
        for target, value in zip(targets, values, strict=False):
            is_replaced = source.location(value) == edit.location
            is_rate = is_replaced and proposal.has_changed(Facet.RATE)
            is_loader = "drop_last" in proposal.added
            is_activation = last_name(value).endswith(("Softmax", "Sigmoid"))
            reads = _reads(source, target)
            if is_activation and proposal.subject in ("losses", "data"):
                functions = [enclosing(source, read, ast.FunctionDef) for read in reads]
                reads = reads if len(set(functions)) < len(functions) else []
            elif not (is_rate or is_loader):
                continue
            if len(reads) > 1:
                yield f"`{dotted_name(target)}` has {len(reads)} uses, and would change for all"


def _reads(source: Source, target: ast.expr) -> list[ast.expr]:
    """In its class, if it has one. Taking its length does not count."""
    nodes = ast.walk(enclosing(source, target, ast.ClassDef) or source.tree)
    named = [n for n in nodes if isinstance(n, (ast.Name, ast.Attribute))]
    return [
        node
        for node in named
        if dotted_name(node) == dotted_name(target)
        and isinstance(node.ctx, ast.Load)
        and last_name(source.parents[node]) != "len"
    ]


def _old_sizes(proposal: Proposal) -> Iterator[str]:
    """A layer is resized, while other code takes its rows by position or has the old size."""
    if not proposal.resized:
        return
    after, sizes = proposal.after, set[int]().union(*proposal.resized.values())
    layers = {after.layer_name(after.weights[weight].layer) for weight in proposal.resized}
    names = {name.rpartition(".")[2] for name in layers}
    for source in proposal.sources:
        for node in source.nodes(ast.Attribute):
            owner = ast.unparse(node.value).rpartition(".")[2]
            is_of_layer = node.attr in ("weight", "embeddings") and owner in names
            if is_of_layer and "init" not in ast.unparse(statement_of(source, node) or node):
                yield f"{proposal.where(source, node)} takes the rows of `{owner}` as they were"
        for call in source.nodes(ast.Call):
            given = [n.value for a in call.args for n in ast.walk(a) if isinstance(n, ast.Constant)]
            has_size = _MAKES_A_TENSOR.fullmatch(last_name(call)) and sizes.intersection(given[1:])
            if has_size and not (
                proposal.has_run(source, call) or proposal.is_edited(source, call)
            ):
                yield f"{proposal.where(source, call)} did not run, and has the old size"


def _old_input_sizes(proposal: Proposal) -> Iterator[str]:
    """A first layer is made to fit its input, while something else has the size that it had."""
    before, after = proposal.before, proposal.after
    fed = {target for _, target in connections(after)}
    for later, earlier in Identities(before, after).layers.items():
        old, new = input_size(before.layers[earlier]), input_size(after.layers[later])
        if not old or old == new or later in fed:
            continue
        name = after.layer_name(later)
        results = (n for call in before.calls.values() if not call.failed for n in call.outputs)
        if any(old in (before.graph[number].shape or [])[1:] for number in results):
            yield f"a layer's result has the size {old}, so {name} may be meant to get that one"
        for source in proposal.sources:
            for call in source.nodes(ast.Call):
                has_size = any(getattr(each, "value", None) == old for each in call.args)
                if has_size and last_name(call) in _COUNTS and not proposal.is_edited(source, call):
                    place = proposal.where(source, call)
                    yield f"{place} has the size {old} too, so the input of {name} may be wrong"


def _writes_through_the_alias(proposal: Proposal) -> Iterator[str]:
    """What is now a copy is written to in place, which until now changed the model."""
    for source, statement in proposal.new_statements:
        names = {dotted_name(target) for target in getattr(statement, "targets", [])}
        for node in source.nodes(ast.Subscript):
            user = source.parents[node]
            is_written = getattr(user, "attr", "").endswith("_") or isinstance(user, ast.AugAssign)
            if (
                is_written
                and "state_dict" in names_in(statement)
                and dotted_name(node.value) in names
            ):
                yield f"line {node.lineno} writes into it, and would no longer change the model"


def _other_snapshots(proposal: Proposal) -> Iterator[str]:
    """A load that did nothing now changes the weights, and with them any state that is no copy."""
    assignments = ((s, node) for s in proposal.sources for node in s.nodes(ast.Assign))
    for source, kept in assignments:
        if proposal.is_edited(source, kept):
            continue
        if not isinstance(kept.value, ast.Call) or last_name(kept.value) != "state_dict":
            continue
        name, scope = dotted_name(kept.targets[0]), list(ast.walk(scope_of(source, kept)))
        calls = (node for node in scope if isinstance(node, ast.Call))
        loads = [call.lineno for call in calls if last_name(call) == "load_state_dict"]
        reads = [node.lineno for node in scope if isinstance(node, ast.Name) and node.id == name]
        if any(kept.lineno < load < read for load in loads for read in reads):
            yield f"`{name}` ({proposal.where(source, kept)}) is no copy, so a load changes it"


def _set_for_each_model(proposal: Proposal) -> Iterator[str]:
    """A load would overwrite a value that each model is given, or measures, for itself."""
    name = proposal.finding.details.unsaved.attribute
    places: list[tuple[Source, ast.AST]] = []
    for source in proposal.sources:
        for store in source.nodes(ast.Attribute):
            function = scope_of(source, store)
            is_set = store.attr == name and isinstance(store.ctx, ast.Store)
            if is_set and getattr(function, "name", "") not in _OWN_METHODS:
                places += calls_of(proposal.sources, source, function) or [(source, store)]
    for source, node in places[1:]:
        yield f"{proposal.where(source, node)} sets `{name}` too, which a load would overwrite"
    for source, statement in proposal.new_statements:
        function = scope_of(source, statement)
        given = {each.arg for each in ast.walk(function) if isinstance(each, ast.arg)} - {"self"}
        calls = {ast.unparse(call) for _, call in calls_of(proposal.sources, source, function)}
        is_only_a_size = any(map(_MAKES_A_TENSOR.fullmatch, names_in(statement)))
        if given & names_in(statement) and len(calls) > 1 and not is_only_a_size:
            yield f"each model is given its own `{name}`, which a load would overwrite"
