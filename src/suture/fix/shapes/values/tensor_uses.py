"""Follows a tensor or a model forward through the source, to each operation that takes it.

Unlike `source.uses` it minds the order of statements, since `x = f(x)` is the rule for tensors, and
it follows a value into and out of tuples, dictionaries, lists and a model's `forward`.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence

from suture.fix.shapes.call_graph import FORWARD, Code, is_of_a_framework
from suture.fix.shapes.program import DISPLAYS
from suture.fix.shapes.values.use_kinds import (
    COMPARED,
    DIVISOR,
    IN_PLACE,
    INDEXED,
    RANKS,
    RUNS_A_MODEL,
    SHOWN,
    is_argument,
)
from suture.source.bindings import Scopes
from suture.source.files import Source
from suture.source.syntax import enclosing, is_of_self, is_stored, last_name, scope_of
from suture.source.uses import CALLED, LOOPED, RETURNED, UNKNOWN, Node, Use, parameters_for

# Where a value lies in the containers around it, the outermost last. None is any place.
Keys = tuple[object, ...]
Held = tuple[Source, ast.AST, Keys]

_SAME_MODEL = {"to", "cpu", "cuda", "eval", "train", "float", "double", "deepcopy", "module"}
_SAME_MODEL |= {"DistributedDataParallel", "DDP", "DataParallel", "_orig_mod", "unwrap_model"}
_SAME_MODEL |= {"apply", "requires_grad_", "prepare"}
# These do the same to a model whatever it computes.
_OF_ANY_MODEL = {"parameters", "named_parameters", "state_dict", "load_state_dict", "zero_grad"}
_OF_ANY_MODEL |= {"compile", "fit", "evaluate", "train_on_batch", "validate", "test", "summary"}
_OF_ANY_MODEL |= {"save", "save_weights", "load_weights", "save_pretrained", "add", "add_module"}
_OF_ANY_MODEL |= {"trainable_variables", "trainable_weights", "weights", "trainable", "training"}
_OF_ANY_MODEL |= {"no_sync", "device", "config", "build", "isinstance", "watch", SHOWN, RETURNED}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.MatMult: "@"}
_OPERATORS |= {ast.Pow: "**"}
_SHOWS = {*DISPLAYS, "str"}
_SAME_ITEMS = {"DataLoader", "tqdm", "iter", "list", "tuple", "Subset", "from_tensor_slices"}
_JOINS = {"cat", "concat", "concatenate", "stack", "vstack", "array", "asarray", "tensor"}
_SETTINGS = ("cfg", "config", "args", "hparams")
_MAX_NESTING = 5


class Flow(Code):
    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__(sources)
        self._instances: dict[ast.ClassDef, list[Use]] = {}
        stored = (n for _, n in self.nodes(ast.Attribute) if is_stored(n))
        methods = (node.name for _, node in self.nodes(ast.FunctionDef))
        self._own_members = {*(node.attr for node in stored), *methods}

    def calls_of_own(self, source: Source, name: str) -> list[tuple[Source, ast.Call]]:
        """The calls of a class or a function of a file. Another file may define its own."""
        own = {
            s for s in self.sources if any(vars(each).get("name") == name for each in s.tree.body)
        }
        return [(s, call) for s, call in self.calls(name) if s is source or s not in own]

    def uses(
        self, values: Iterable[Node], passes: Callable[[Use], bool] = lambda use: False
    ) -> list[Use]:
        """A value is an expression, or a variable that is set. It goes on where it `passes`."""
        found, seen = [], set()
        waiting: list[Held] = [(source, node, ()) for source, node in values]
        while waiting:
            source, node, keys = waiting.pop()
            if (node, keys) in seen:
                continue
            seen.add((node, keys))
            for step in self._next(source, node, keys[:_MAX_NESTING]):
                if not isinstance(step, Use):
                    waiting.append(step)
                elif passes(step):
                    waiting.append((step.source, step.node, _keys_after(step, keys)))
                else:
                    found.append(step)
        return sorted(found, key=lambda use: (use.source.path, getattr(use.value, "lineno", 0)))

    def model_uses(self, models: Iterable[Node]) -> list[Use]:
        """The calls of a layer or a model, and each other use that depends on what it computes."""

        def is_same(use: Use) -> bool:
            is_compiled = use.how == "compile" and is_argument(use)
            return use.how in _SAME_MODEL or is_compiled

        models = list(models)
        found = self.uses(models, is_same)
        if any(use.how == "save" for use in found):
            found = self.uses([*models, *self.calls("load", "load_model")], is_same)
        # The methods and parts of the user's classes are followed from their own definitions.
        own = self._own_members - RUNS_A_MODEL - {"weight", "bias", "layers", "output"}
        return [
            use
            for use in found
            if use.how not in _OF_ANY_MODEL and (use.how not in own or is_argument(use))
        ]

    def instance_uses(self, source: Source, owner: ast.ClassDef) -> list[Use]:
        """The same for the instances of a class, and of the classes that extend it."""
        if owner not in self._instances:
            self._instances[owner] = []
            classes = self.nodes(ast.ClassDef)
            heirs = [(s, each) for s, each in classes if owner.name in map(last_name, each.bases)]
            selves = (n for n in ast.walk(owner) if isinstance(n, ast.Name) and n.id == "self")
            own = self.uses((source, each) for each in selves)
            self._instances[owner] = [
                *self.model_uses(self.calls_of_own(source, owner.name)),
                *(use for use in own if use.how in RUNS_A_MODEL),
                *(use for heir in heirs for use in self.instance_uses(*heir)),
            ]
        return self._instances[owner]

    def _next(self, source: Source, node: ast.AST, keys: Keys) -> Iterator[Use | Held]:
        if isinstance(node, ast.arg) or is_stored(node):
            yield from self._stored(source, node, keys)
            return
        match parent := source.parents[node]:
            case ast.Expr() | ast.If() | ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                pass
            case ast.Assign(targets=targets):
                yield from ((source, target, keys) for target in targets)
            case ast.AnnAssign(target=target):
                yield source, target, keys
            case ast.IfExp() | ast.BoolOp():
                yield source, parent, keys
            case ast.Starred():
                yield source, parent, keys[:-1]
            case ast.Return():
                yield from self._returned(source, parent, keys)
            case ast.Tuple(elts=items) | ast.List(elts=items):
                yield source, parent, (*keys, _position(items, node))
            case ast.Dict(keys=names, values=items) if node in items:
                name = next(name for name, item in zip(names, items, strict=True) if item is node)
                yield source, parent, (*keys, getattr(name, "value", None))
            case ast.ListComp() | ast.GeneratorExp():
                yield source, parent, (*keys, None)
            case ast.For(target=target) | ast.comprehension(target=target):
                yield (source, target, keys[:-1]) if keys else Use(source, node, target, LOOPED)
            case ast.Subscript(value=whole, slice=index) if whole is node and keys:
                is_other = isinstance(index, ast.Constant) and keys[-1] not in (None, index.value)
                if isinstance(parent.ctx, ast.Load) and not is_other:
                    is_sliced = isinstance(index, ast.Slice)
                    yield source, parent, (*keys[:-1], None) if is_sliced else keys[:-1]
            case ast.Attribute(attr=name):
                call = source.parents[parent]
                result = call if getattr(call, "func", None) is parent else parent
                if not (keys and name in ("append", "extend", "clear")):
                    yield Use(source, node, result, name)
            case ast.Call(func=called) if called is not node:
                yield from self._passed(source, parent, node, keys)
            case ast.keyword() if isinstance(call := source.parents[parent], ast.Call):
                yield from self._passed(source, call, node, keys)
            case _:
                yield Use(source, node, parent, _kind(parent, node))

    def _stored(self, source: Source, target: ast.AST, keys: Keys) -> Iterator[Use | Held]:
        match target:
            case ast.Tuple(elts=items) | ast.List(elts=items):
                place = keys[-1] if keys else None
                is_known = isinstance(place, int) and ast.Starred not in map(type, items)
                taken = (item for i, item in enumerate(items) if i == place or not is_known)
                yield from ((source, item, keys[:-1]) for item in taken)
            case ast.Attribute():
                yield from ((*each, keys) for each in self.members(source, target, ast.Load))
            case ast.Name(id=name) | ast.arg(arg=name):
                for read in source.nodes(ast.Name):
                    user = source.parents[read]
                    is_updated = isinstance(user, ast.AugAssign) and user.target is read
                    is_read = read.id == name and (is_updated or isinstance(read.ctx, ast.Load))
                    if not is_read or target not in bindings(source, read):
                        continue
                    yield Use(source, read, user, IN_PLACE) if is_updated else (source, read, keys)
                if scope_of(source, target) is source.tree:
                    for other, read in self.nodes(ast.Name):
                        if read.id == name and ast.alias in map(type, bindings(other, read)):
                            yield other, read, keys
            case ast.Subscript(value=whole):
                yield from self._put_into(source, whole, target, (*keys, None))
            case _:
                yield Use(source, target, target, UNKNOWN)

    def members(self, source: Source, member: ast.Attribute, context: type) -> list[Node]:
        """The attributes of that name, but for those that another class has set on itself."""
        named = self.attributes(member.attr)
        if last_name(member.value) not in _SETTINGS:
            named = [(s, node) for s, node in named if last_name(node.value) not in _SETTINGS]
        owners = {n: enclosing(s, n, ast.ClassDef) for s, n in named if is_of_self(n)}
        setters = {owner for node, owner in owners.items() if is_stored(node)}
        others = setters - {owners[member]} if owners.get(member) in setters else set()
        return [
            (s, n) for s, n in named if type(n.ctx) is context and owners.get(n, 0) not in others
        ]

    def _put_into(
        self, source: Source, whole: ast.AST, item: ast.AST, keys: Keys
    ) -> Iterator[Use | Held]:
        if isinstance(whole, ast.Name):
            yield from ((source, each, keys) for each in bindings(source, whole))
        elif isinstance(whole, ast.Attribute):
            yield from ((*each, keys) for each in self.members(source, whole, ast.Load))
        else:
            yield Use(source, item, whole, UNKNOWN)

    def _returned(self, source: Source, statement: ast.Return, keys: Keys) -> Iterator[Use | Held]:
        function = scope_of(source, statement)
        owner = source.parents.get(function)
        if isinstance(owner, ast.ClassDef) and getattr(function, "name", "") in FORWARD:
            for use in self.instance_uses(source, owner):
                yield (use.source, use.node, keys) if use.how in RUNS_A_MODEL else use
        elif isinstance(owner, ast.ClassDef) and getattr(function, "name", "") == "__getitem__":
            yield from ((*each, (*keys, None)) for each in self.calls_of_own(source, owner.name))
        elif calls := self.calls_of_own(source, getattr(function, "name", "?")):
            yield from ((*each, keys) for each in calls)
        else:
            yield Use(source, statement.value or statement, statement, RETURNED)

    def _passed(
        self, source: Source, call: ast.Call, argument: ast.AST, keys: Keys
    ) -> Iterator[Use | Held]:
        name = last_name(call)
        position = _position(call.args, argument)
        parameters = parameters_for(self.sources, source, call, argument)
        if parameters and not is_of_a_framework(source, call):
            yield from ((*each, keys) for each in parameters)
        elif name in ("append", "extend") and isinstance(call.func, ast.Attribute):
            inner = (*keys, None) if name == "append" else keys
            yield from self._put_into(source, call.func.value, argument, inner)
        elif name in ("zip", "TensorDataset", "enumerate"):
            yield source, call, (*keys[:-1], 1 if name == "enumerate" else position, None)
        elif keys and name in (*_SAME_ITEMS, "next"):
            yield source, call, keys[:-1] if name == "next" else keys
        else:
            is_logged = name in ("log", "log_dict") and not is_of_a_framework(source, call)
            yield Use(source, argument, call, SHOWN if name in _SHOWS or is_logged else name)


def _position(items: Sequence[ast.AST], item: ast.AST) -> int | None:
    is_known = item in items and ast.Starred not in map(type, items)
    return items.index(item) if is_known else None


def _keys_after(use: Use, keys: Keys) -> Keys:
    if use.how in RANKS:
        return (*keys, 0)  # the values, and then their indices
    return keys[:-1] if use.how in (*_JOINS, "values") else keys


def bindings(source: Source, read: ast.Name) -> list[ast.AST]:
    return [binding.node for binding in source.derived(Scopes).reaching(read.id, read)]


def _kind(user: ast.AST, value: ast.AST) -> str:
    match user:
        case ast.Call():
            return CALLED
        case ast.Subscript(value=whole) if whole is value:
            return INDEXED if isinstance(user.ctx, ast.Load) else IN_PLACE
        case ast.FormattedValue() | ast.BinOp(left=ast.Constant(value=str())):
            return SHOWN
        case ast.BinOp(op=ast.Div(), right=divisor) if divisor is value:
            return DIVISOR
        case ast.BinOp(op=operator):
            return _OPERATORS.get(type(operator), UNKNOWN)
        case ast.UnaryOp(op=ast.USub()):
            return "neg"
        case ast.Compare(ops=[_]):
            return COMPARED
    return UNKNOWN
