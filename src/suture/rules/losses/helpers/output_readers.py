"""What the script does with a model's output, wherever it calls the model.

Removing a softmax changes what all of those get. The search goes by names, so it may find readers
that are not of this model, and it takes any use that it does not know to need the very values.
"""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field

from suture.evidence.heads import Head
from suture.evidence.objectives import Objective
from suture.evidence.other_files import dependent_files
from suture.evidence.places import Place, call_place, call_stack, is_called_by_user
from suture.evidence.process import Process
from suture.probe.evidence.exports import Export
from suture.probe.evidence.process import Ended
from suture.source.bindings import Scopes
from suture.source.definition_chains import called_function
from suture.source.files import Source
from suture.source.names import qualified_name
from suture.source.syntax import dotted_name, last_name, scope_of

_MODEL_METHODS = ("forward", "call", "__call__", "predict", "predict_on_batch")
# These give the same result for logits as for probabilities.
_ORDER_OR_SHAPE = re.compile(
    r"argmax|argmin|argsort|in_top_k|indices|shape|size|dim|ndim|dtype|device|len"
)
# These give values, and then their indices.
_WITH_INDICES = ("max", "topk", "top_k", "sort")
_SAME_VALUES = re.compile(
    r"data|detach|cpu|cuda|to|numpy|float|double|clone|contiguous|view|reshape|flatten|squeeze"
    r"|unsqueeze|transpose|permute|cat|concat|concatenate|stack|vstack|array|asarray"
)
_ACTIVATIONS = ("softmax", "log_softmax", "sigmoid")
# These are meant for probabilities, or for their logarithms.
_AFTER_ACTIVATION = ("round", "rint", "log", "exp", "multinomial", "bernoulli")
_EXPORTS = re.compile(r"torch\.(onnx\.export|export\.export|jit\.(trace|script))|suture\.export")


@dataclass
class Readers:
    """`losses` are the expressions that are passed to the same loss as in training."""

    losses: list[Place] = field(default_factory=list)
    need_values: bool = False  # something compares, prints or exports the output itself
    apply_activation: bool = False  # something takes it for logits
    assume_activation: bool = False  # something takes it for probabilities or their logarithms
    operations: set[str] = field(default_factory=set)  # by name, or such as "a threshold"


def output_readers(process: Process, objective: Objective, head: Head) -> Readers:
    places = [head.place, objective.applied]
    names = set()
    for call in process.calls_around(head.node.call):
        where = call_place(process, call) if is_called_by_user(process, call) else None
        places.append(where)
        names.add(process.layer_name(call.layer).rpartition(".")[2])
        if where is not None and isinstance(where.syntax, ast.Call):
            names.add(last_name(where.syntax))
    paths = [path for ended in process.all(Ended) for path in ended.files]
    paths += [site.file for site in call_stack(head.node.site)]
    paths += [where.location.file for where in places if where is not None]
    sources = list(filter(None, map(process.sources.get, dict.fromkeys(paths))))
    others = [each for each in process.derived(dependent_files) if each not in sources]
    kinds = {process.layers[call.layer].kind for call in process.calls_around(head.node.call)}
    names.update(name for source in others for name in _models_made_in(source, kinds))
    sources += others

    search = _Search(sources, objective)
    search.readers.need_values = bool(process.all(Export)) or any(map(_exports, sources))
    if head.place and head.place.source and _is_function_call(head):
        search.follow(head.place.source, head.place.syntax)
    if names:
        names = _with_aliases(sources, names)
        for source in sources:
            for call_syntax in _model_calls(source, names):
                search.follow(source, call_syntax)
    return search.readers


def _models_made_in(source: Source, kinds: set[str]) -> list[str]:
    """The variables to which another script gives a model of one of these classes, or loads one."""
    names: list[str] = []
    for assignment in source.nodes(ast.Assign):
        called = {last_name(n) for n in ast.walk(assignment.value) if isinstance(n, ast.Call)}
        if not called.isdisjoint({*kinds, "load", "load_model"}):
            names += map(last_name, assignment.targets)
    return names


def _is_function_call(head: Head) -> bool:
    syntax = head.place.syntax if head.place else None
    return isinstance(syntax, ast.Call) and last_name(syntax).islower()


def _exports(source: Source) -> bool:
    """By the source, since a run may not get as far."""
    calls = source.nodes(ast.Call)
    return any(_EXPORTS.fullmatch(qualified_name(source, call.func)) for call in calls)


def _with_aliases(sources: list[Source], names: set[str]) -> set[str]:
    """The model's names, and those of the parameters, variables and copies that it is put in."""
    found = set(names)
    for source in sources:
        for assignment in source.nodes(ast.Assign):
            if _hands_on(assignment.value, found):
                found.update(map(last_name, assignment.targets))
        for call in source.nodes(ast.Call):
            for argument in [*call.args, *(item.value for item in call.keywords)]:
                if dotted_name(argument) and last_name(argument) in found:
                    found.update(each.arg for _, each in _parameters_for(sources, call, argument))
    return found - {""}


def _hands_on(value: ast.expr, names: set[str]) -> bool:
    """For `net`, `net.eval()` and `deepcopy(net)`, but not for `net(x)` or `net.predict(x)`."""
    if not isinstance(value, ast.Call):
        return last_name(value) in names
    if last_name(value) in ("deepcopy", "compile") and value.args:
        return _hands_on(value.args[0], names)
    is_moved = last_name(value) in ("eval", "to", "cpu", "cuda")
    return is_moved and isinstance(value.func, ast.Attribute) and _hands_on(value.func.value, names)


def _model_calls(source: Source, names: set[str]) -> list[ast.Call]:
    return [
        call
        for call in source.nodes(ast.Call)
        if last_name(call) in (*names, "self", *_MODEL_METHODS) and call.args
    ]


def _parameters_for(
    sources: list[Source], call: ast.Call, argument: ast.AST
) -> list[tuple[Source, ast.arg]]:
    """The parameters of the user's own functions to which a call passes an argument."""
    found = []
    keyword = next((item.arg for item in call.keywords if item.value is argument), None)
    for source in sources:
        function = called_function(source, call)
        if function is None:
            continue
        parameters = [each for each in function.args.args if each.arg not in ("self", "cls")]
        by_position = dict(zip(call.args, parameters, strict=False))
        by_name = {each.arg: each for each in parameters + function.args.kwonlyargs}
        parameter = by_position.get(argument) if isinstance(argument, ast.expr) else None
        if parameter := parameter or by_name.get(keyword or ""):
            found.append((source, parameter))
    return found


class _Search:
    """Follows values forward through the source, and notes where each ends."""

    def __init__(self, sources: list[Source], objective: Objective) -> None:
        self.readers = Readers()
        self._sources = sources
        self._seen: set[ast.AST] = set()
        self._loss_names = {objective.call.name if objective.call else ""}
        if isinstance(objective.applied.syntax, ast.Call):
            self._loss_names.add(last_name(objective.applied.syntax))
        self._loss_names.discard("")
        self._applied = objective.applied.syntax

    def follow(self, source: Source, node: ast.AST | None) -> None:
        if node is None or node in self._seen:
            return
        self._seen.add(node)
        parent = source.parents[node]
        match parent:
            case ast.Expr():
                pass
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                self._follow_variable(source, target)
            case ast.Return():
                self._follow_result(source, parent)
            case ast.Subscript() if _is_column_of(source, node):
                self.readers.operations.add("a column")
                self.follow(source, parent)
            case ast.Tuple() | ast.List() | ast.ListComp() | ast.Subscript():
                self.follow(source, parent)
            case ast.Attribute():
                outer = source.parents[parent]
                is_called = isinstance(outer, ast.Call) and outer.func is parent
                self._follow_operation(source, outer if is_called else parent)
            case ast.Call():
                self._follow_argument(source, parent, node)
            case ast.keyword():
                call = source.parents[parent]
                if isinstance(call, ast.Call):
                    self._follow_argument(source, call, node)
            case ast.Compare(comparators=[ast.Constant(value=float(level))]) if 0 < level < 1:
                self.readers.need_values = self.readers.assume_activation = True
                self.readers.operations.add("a threshold")
            case ast.Compare(comparators=[ast.Constant(value=0)]):
                self.readers.need_values = True
                self.readers.operations.add("a test of the sign")
            case ast.BinOp(op=ast.Div(), left=left) if left is node:
                self.readers.need_values = True
                self.readers.operations.add("a divisor")
            case ast.BinOp(op=ast.Mult()):
                self.readers.need_values = True
                self.readers.operations.add("a factor")
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.AugAssign():
                self.readers.need_values = True
                self.readers.operations.add("arithmetic")
            case _:
                self.readers.need_values = True

    def _follow_variable(self, source: Source, target: ast.AST, is_list: bool = False) -> None:
        if not isinstance(target, (ast.Name, ast.arg)):
            self.readers.need_values = True
            return
        name = target.id if isinstance(target, ast.Name) else target.arg
        for node in ast.walk(scope_of(source, target)):
            if not isinstance(node, ast.Name) or node.id != name or node is target:
                continue
            is_appended_to = getattr(source.parents[node], "attr", "") == "append"
            if not isinstance(node.ctx, ast.Load) or is_appended_to:
                continue
            reaching = source.derived(Scopes).reaching(name, node)
            if is_list or any(binding.node is target for binding in reaching):
                self.follow(source, node)

    def _follow_result(self, source: Source, statement: ast.Return) -> None:
        function = scope_of(source, statement)
        name = getattr(function, "name", "")
        if name in _MODEL_METHODS and isinstance(source.parents[function], ast.ClassDef):
            return  # the calls of the model are followed already
        calls = [(each, call) for each in self._sources for call in each.nodes(ast.Call)]
        callers = [(each, call) for each, call in calls if last_name(call) == name]
        if not callers:
            self.readers.need_values = True  # it is for a library, or for another program
        for each, call in callers:
            self.follow(each, call)

    def _follow_argument(self, source: Source, call: ast.Call, argument: ast.AST) -> None:
        if call is self._applied or last_name(call) in self._loss_names:
            self.readers.losses.append(Place(source.location(argument), source, argument))
        elif last_name(call) == "append" and isinstance(call.func, ast.Attribute):
            self._follow_variable(source, call.func.value, is_list=True)
        elif parameters := _parameters_for(self._sources, call, argument):
            for each, parameter in parameters:
                self._follow_variable(each, parameter)
        else:
            self._follow_operation(source, call)

    def _follow_operation(self, source: Source, operation: ast.AST) -> None:
        name = last_name(operation)
        self.readers.operations.add(name)
        if _SAME_VALUES.fullmatch(name):
            self.follow(source, operation)
        elif name in _ACTIVATIONS:
            self.readers.apply_activation = True
            if _is_column_of(source, operation):
                self.readers.operations.add("a column")
        elif name in _AFTER_ACTIVATION:
            self.readers.need_values = self.readers.assume_activation = True
        elif not (_ORDER_OR_SHAPE.fullmatch(name) or _only_indices_are_read(source, operation)):
            self.readers.need_values = True


def _is_column_of(source: Source, value: ast.AST) -> bool:
    """For `value[:, 1]`. Column 0 is also how a single output is squeezed."""
    match source.parents[value]:
        case ast.Subscript(slice=ast.Tuple(elts=[*_, ast.Constant(value=int(column))])):
            return column > 0
    return False


def _only_indices_are_read(source: Source, operation: ast.AST) -> bool:
    """For `out.max(1)[1]`, `out.max(1).indices` and `_, predicted = torch.max(out, 1)`."""
    if last_name(operation) not in _WITH_INDICES:
        return False
    match source.parents[operation]:
        case ast.Subscript(slice=ast.Constant(value=1)) | ast.Attribute(attr="indices"):
            return True
        case ast.Assign(targets=[ast.Tuple(elts=[ast.Name(id=values), _])]):
            names = (n for n in ast.walk(scope_of(source, operation)) if isinstance(n, ast.Name))
            return not any(name.id == values and isinstance(name.ctx, ast.Load) for name in names)
    return False
