"""Works out what a hand-made wrapper of `train_function` computes, by running it on symbols.

Plain FGM reads the gradient of `total_loss` for one table, adds `radius * gradient / norm` to the
table, takes the real step on the same batch, and takes that away again. Names, temporary variables
and the order of factors make no difference here. Any operation that is not listed does.
"""

from __future__ import annotations

import ast
import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace

from suture.source.files import Source
from suture.source.names import qualified_name
from suture.source.syntax import call_argument, last_name

_MAX_GUARD = 1e-4
"""What may be added to the norm against division by zero. More would shorten the move."""
_SAME_VALUES = ("array", "asarray", "copy", "float", "ravel", "flatten", "convert_to_tensor")


class _NotFgm(Exception):
    pass


class _Part(enum.Enum):
    """The values of the recipe that have no parameters."""

    STEP = enum.auto()
    FEEDS = enum.auto()
    GRAPH_GRADIENT = enum.auto()
    ZEROS = enum.auto()
    BATCH = enum.auto()
    PART_OF_BATCH = enum.auto()
    RESULT = enum.auto()


@dataclass(frozen=True)
class _Outside:
    """A value that the recipe does not compute, such as the table or the radius."""

    node: ast.expr


@dataclass(frozen=True)
class _Reader:
    """A `K.function`, with what a call of it gives."""

    output: object


@dataclass(frozen=True)
class _Product:
    """The factors, times powers of the gradient (element by element) and of its L2 norm."""

    factors: tuple[ast.expr, ...] = ()
    gradient: float = 0
    norm: float = 0


@dataclass(frozen=True)
class _Table:
    """The table's values before the step or after it, plus a move if there is one."""

    is_stepped: bool = False
    move: _Product | None = None


@dataclass(frozen=True)
class Fgm:
    table: ast.expr
    radius: tuple[ast.expr, ...]
    """Its factors. With none, the radius is 1."""


def as_fgm(source: Source, model: ast.expr, setup: Sequence[ast.stmt], wrapper: str) -> Fgm | None:
    """What the function named `wrapper` does, if that is plain FGM and `setup` does no more."""
    functions = [each for each in setup if isinstance(each, ast.FunctionDef)]
    if [each.name for each in functions] != [wrapper] or functions[0].decorator_list:
        return None
    recipe = _Recipe(source, model)
    try:
        recipe.run([each for each in setup if each is not functions[0]])
        return recipe.call(functions[0])
    except _NotFgm:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise _NotFgm


def _is_same(one: ast.AST, other: ast.AST) -> bool:
    return ast.unparse(one) == ast.unparse(other)


def _number(value: object) -> float | None:
    match value:
        case _Outside(ast.Constant(int() | float() as number)):
            return number
        case _Outside(ast.Call(args=[]) as call) if last_name(call) == "epsilon":
            return 1e-7  # `K.epsilon()`
    return None


class _Recipe:
    def __init__(self, source: Source, model: ast.expr) -> None:
        self._source, self._model = source, model
        self._names: dict[str, object] = {}
        self._table: ast.expr | None = None
        self._values: _Table | None = None  # None until the wrapper is called
        self._move: _Product | None = None  # under which the step was taken
        self._returned: object = None

    def call(self, wrapper: ast.FunctionDef) -> Fgm:
        arguments = wrapper.args
        parameters = [*arguments.posonlyargs, *arguments.args, arguments.vararg, arguments.kwarg]
        names = [each.arg for each in parameters if each is not None]
        _require(names and not arguments.defaults and not arguments.kwonlyargs)
        self._names.update(dict.fromkeys(names), **{names[0]: _Part.BATCH})
        self._values = _Table()
        self.run(wrapper.body)
        is_restored = self._values == _Table(is_stepped=True)
        if not (self._table and self._move and is_restored and self._returned is _Part.RESULT):
            raise _NotFgm
        return Fgm(self._table, self._move.factors)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            _require(self._returned is None)
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    self._names[name] = self._assigned(value)
                case ast.Assign([ast.Tuple([ast.Name(name)]) | ast.List([ast.Name(name)])], value):
                    self._names[name] = self._first(self._value(value))
                case ast.AugAssign(ast.Name(name), operator, value) if name in self._names:
                    old = self._names[name]
                    new = self._binary(old, operator, self._value(value))
                    # An array changes in place, under each of its names.
                    self._names.update({x: new for x, each in self._names.items() if each is old})
                case ast.Expr(value):
                    result = self._value(value)
                    is_docstring = isinstance(value, ast.Constant)
                    _require(is_docstring or result is None or result is _Part.STEP)
                case ast.Return(ast.expr() as value):
                    self._returned = self._value(value)
                    _require(self._returned is _Part.RESULT)
                case ast.Try(body, [], [], finalbody):
                    self.run(body)
                    returned, self._returned = self._returned, None
                    self.run(finalbody)
                    self._returned = self._returned or returned
                case ast.If(_, body, []) if self._values is None:
                    # Only to make the step, or to feed the learning phase.
                    before = dict(self._names)
                    self.run(body)
                    _require(self._names == before)
                case _:
                    raise _NotFgm

    def _assigned(self, node: ast.expr) -> object:
        """The assignment will be deleted, so it must not hide a call that does something else."""
        value = self._value(node)
        _require(not isinstance(value, _Outside) or _number(value) is not None)
        return value

    def _value(self, node: ast.expr) -> object:
        match node:
            case ast.Name(name) if name in self._names:
                return self._names[name]
            case ast.Attribute(owner, name) if _is_same(owner, self._model):
                if name == "train_function":
                    return _Part.STEP
                if name.startswith("_feed_"):
                    return _Part.FEEDS
            case ast.Starred(inner):
                return self._value(inner)
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item) for item in items]
            case ast.Subscript(whole, index) if not isinstance(
                value := self._value(whole), _Outside
            ):
                if value is _Part.BATCH and isinstance(index, ast.Slice) and not index.lower:
                    return _Part.PART_OF_BATCH
                _require(isinstance(index, ast.Constant) and index.value == 0)
                return self._first(value)
            case ast.BinOp(left, operator, right):
                return self._binary(self._value(left), operator, self._value(right))
            case ast.Call():
                return self._call(node)
        return self._outside(node)

    def _outside(self, node: ast.expr) -> _Outside:
        _require(not any(isinstance(x, ast.Name) and x.id in self._names for x in ast.walk(node)))
        return _Outside(node)

    def _first(self, value: object) -> object:
        if not isinstance(value, list) or len(value) != 1:
            raise _NotFgm
        return value[0]

    def _binary(self, left: object, operator: ast.operator, right: object) -> object:
        if isinstance(operator, ast.Add):
            total = self._sum(left, right) or self._sum(right, left)
            _require(total)
            return total
        if isinstance(operator, ast.Sub):
            if not isinstance(left, _Table) or left.move is None or left.move != right:
                raise _NotFgm
            return replace(left, move=None)
        if isinstance(operator, ast.Pow):
            return self._power(left, _number(right))
        _require(isinstance(operator, ast.Mult | ast.Div))
        one, other = self._product(left), self._product(right)
        if isinstance(operator, ast.Div):
            other = self._power(other, -1)
        factors = one.factors + other.factors
        return _Product(factors, one.gradient + other.gradient, one.norm + other.norm)

    def _sum(self, left: object, right: object) -> object:
        """None unless `right` is something that the recipe adds to `left`."""
        match left, right:
            case (_Part.FEEDS, _Part.FEEDS | [_Outside()]) | (_Part.GRAPH_GRADIENT, _Part.ZEROS):
                return left
            case _Part.BATCH, [_Outside()]:  # the learning phase
                return _Part.PART_OF_BATCH
            case _Table(is_stepped, None), _Product(_, 1, -1) as move:
                return _Table(is_stepped, move)
            case _Product((), 0, 1 | 2 as power), _ if (guard := _number(right)) is not None:
                return _Product(norm=power) if guard ** (1 / power) <= _MAX_GUARD else None
        return None

    def _product(self, value: object) -> _Product:
        if isinstance(value, _Outside):
            return _Product((value.node,))
        if not isinstance(value, _Product):
            raise _NotFgm
        return value

    def _power(self, value: object, exponent: float | None) -> _Product:
        base = self._product(value)
        # The root of a square would lose the gradient's sign.
        if exponent is None or base.factors or (base.gradient and exponent != 2):
            raise _NotFgm
        return _Product((), base.gradient * exponent, base.norm * exponent)

    def _call(self, call: ast.Call) -> object:
        name, function = last_name(call), call.func
        if isinstance(function, ast.Name) and name in self._names:
            return self._call_made(self._names[name], call)
        if isinstance(function, ast.Attribute) and name.endswith("make_train_function"):
            _require(_is_same(function.value, self._model))
            return _Part.STEP
        if name in ("get_weights", "set_weights") and isinstance(function, ast.Attribute):
            table = ast.Attribute(function.value, "embeddings")
            if name == "get_weights":
                return [self._read(table)]
            _require(len(call.args) == 1)
            self._write(table, self._first(self._value(call.args[0])))
            return None
        arguments = list(call.args)
        if isinstance(function, ast.Attribute):
            if not isinstance(self._value(function.value), _Outside):
                arguments.insert(0, function.value)  # a method of an array
        else:  # Python's own `sum` is over one axis, and a function of the script's is unknown.
            full_name = qualified_name(self._source, function)
            _require(full_name and full_name != "builtins.sum")
        if name == "function":
            return self._reader(call)
        if not arguments or name == "get_layer":
            return self._outside(call)
        _require(all(ast.unparse(each) == "ord='fro'" for each in call.keywords))
        return self._operation(name, arguments)

    def _operation(self, name: str, arguments: list[ast.expr]) -> object:
        match name, arguments:
            case "gradients", [ast.Attribute(model, "total_loss"), tables]:
                _require(_is_same(model, self._model) and self._table is None)
                table = self._value(tables)
                table = self._first(table) if isinstance(table, list) else table
                if isinstance(table, _Outside):
                    self._table = table.node
                    return [_Part.GRAPH_GRADIENT]
            case "zeros_like", [_]:
                return _Part.ZEROS
            case "eval" | "get_value", [variable]:
                return self._read(variable)
            case ("set_value", [variable, value]) | (
                "batch_set_value",
                [ast.List([ast.Tuple([variable, value])])],
            ):
                self._write(variable, self._value(value))
                return None
        match name, [self._value(each) for each in arguments]:
            case _, [_Product() | _Table() as array] if name in _SAME_VALUES:
                return replace(array)
            case "convert_to_tensor", [_Part.GRAPH_GRADIENT]:
                return _Part.GRAPH_GRADIENT
            case "norm", [_Product((), 1, 0)]:
                return _Product(norm=1)
            case "sum", [_Product((), 2, 0)]:
                return _Product(norm=2)
            case "sqrt" | "square", [base]:
                return self._power(base, 0.5 if name == "sqrt" else 2)
            case "power", [base, exponent]:
                return self._power(base, _number(exponent))
            case "max" | "maximum", [_Product(), _Outside()] | [_Outside(), _Product()] as pair:
                return self._binary(pair[0], ast.Add(), pair[1])  # another way to guard the norm
        raise _NotFgm

    def _reader(self, call: ast.Call) -> _Reader:
        inputs, outputs = call_argument(call, "inputs", 0), call_argument(call, "outputs", 1)
        if inputs is None or outputs is None or call_argument(call, "updates", 2):
            raise _NotFgm
        output = self._value(outputs)
        _require(self._value(inputs) is _Part.FEEDS)
        _require(output in (_Part.GRAPH_GRADIENT, [_Part.GRAPH_GRADIENT]))
        gradient = _Product(gradient=1)
        return _Reader([gradient] if isinstance(output, list) else gradient)

    def _call_made(self, function: object, call: ast.Call) -> object:
        """Call the gradient's reader, or the real step."""
        given = [self._value(each) for each in (*call.args, *(x.value for x in call.keywords))]
        batch, values = given[0] if given else None, self._values
        # The wrapper's other parameters, which it passes on, are None here.
        if values is None or values.is_stepped or any(given[1:]):
            raise _NotFgm
        if isinstance(function, _Reader):
            _require(batch in (_Part.BATCH, _Part.PART_OF_BATCH) and values.move is None)
            return function.output
        _require(function is _Part.STEP and batch is _Part.BATCH)
        self._move, self._values = values.move, replace(values, is_stepped=True)
        return _Part.RESULT

    def _read(self, variable: ast.expr) -> _Table:
        if self._values is None or self._table is None or not _is_same(variable, self._table):
            raise _NotFgm
        return replace(self._values)

    def _write(self, variable: ast.expr, value: object) -> None:
        # To write back values from before the step would undo the table's update.
        if not isinstance(value, _Table) or value.is_stepped != self._read(variable).is_stepped:
            raise _NotFgm
        self._values = value
