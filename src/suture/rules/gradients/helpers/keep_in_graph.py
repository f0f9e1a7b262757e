"""Rewrites a computation that leaves the autograd graph, as for NumPy, with tensor operations."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from suture.core.edit import Edit, Repair
from suture.edits import editing
from suture.edits.tensor_ops import OPERATIONS, is_translatable
from suture.source.files import Source
from suture.source.liveness import stored_names
from suture.source.names import canonical, qualified_name
from suture.source.syntax import last_name, own_nodes, scope_of, statement_of

# The methods in a chain such as `x.detach().cpu().numpy()`. The repair removes them.
_DETACHING_METHODS = {"detach", "numpy", "item", "tolist", "cpu", "clone", "requires_grad_"}
# Functions that return their argument's values without its gradient. The repair removes them too.
_CONVERSIONS = {
    "builtins.float",
    "keras.backend.stop_gradient",
    "keras.ops.array",
    "keras.ops.convert_to_numpy",
    "keras.ops.convert_to_tensor",
    "keras.ops.stop_gradient",
    "numpy.array",
    "numpy.asarray",
    "tensorflow.constant",
    "tensorflow.convert_to_tensor",
    "tensorflow.stop_gradient",
    "torch.FloatTensor",
    "torch.Tensor",
    "torch.as_tensor",
    "torch.autograd.Variable",
    "torch.from_numpy",
    "torch.tensor",
}
_COMPOUNDS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp)


class _Equivalent(NamedTuple):
    torch: str
    tensorflow: str


# NumPy's functions whose equivalents take the same arguments.
_EQUIVALENTS = {
    "abs": _Equivalent("abs", "abs"),
    "clip": _Equivalent("clip", "clip_by_value"),
    "concatenate": _Equivalent("cat", "concat"),
    "cos": _Equivalent("cos", "cos"),
    "dot": _Equivalent("matmul", "matmul"),
    "exp": _Equivalent("exp", "exp"),
    "expm1": _Equivalent("expm1", "math.expm1"),
    "linalg.norm": _Equivalent("linalg.norm", "norm"),
    "log": _Equivalent("log", "math.log"),
    "log1p": _Equivalent("log1p", "math.log1p"),
    "matmul": _Equivalent("matmul", "matmul"),
    "max": _Equivalent("amax", "reduce_max"),
    "mean": _Equivalent("mean", "reduce_mean"),
    "min": _Equivalent("amin", "reduce_min"),
    "power": _Equivalent("pow", "pow"),
    "prod": _Equivalent("prod", "reduce_prod"),
    "sin": _Equivalent("sin", "sin"),
    "sqrt": _Equivalent("sqrt", "sqrt"),
    "square": _Equivalent("square", "square"),
    "stack": _Equivalent("stack", "stack"),
    "sum": _Equivalent("sum", "reduce_sum"),
    "tan": _Equivalent("tan", "tan"),
    "tanh": _Equivalent("tanh", "tanh"),
}


def keep_in_graph(
    source: Source, start: ast.expr, is_torch: bool, takes_list: bool = False
) -> Iterator[Repair]:
    """Follow values forward from `start`, where they leave the graph, and rewrite each use.

    `takes_list` says that `start` is a call whose first argument is a list of tensors.
    """
    first = statement_of(source, start)
    if first is None:
        return
    rewriter = _Rewriter(source, start, _library(source, start, is_torch), takes_list)
    scope = scope_of(source, start)
    statements = [
        node
        for node in ast.walk(scope)
        if isinstance(node, ast.stmt) and node is not scope
        if node.lineno >= first.lineno and scope_of(source, node) is scope
    ]
    logging = _beside_the_backward_pass(statements) - {first}
    for statement in sorted(statements, key=lambda node: node.lineno):
        if statement not in logging:
            rewriter.rewrite(statement)
    if rewriter.edits:
        yield Repair("keep the values in the graph", tuple(rewriter.edits))


def _beside_the_backward_pass(statements: list[ast.stmt]) -> set[ast.stmt]:
    """Those that no `backward` among them depends on, such as `total += loss.item()`."""
    feeding = {each for each in statements if "backward" in map(last_name, own_nodes(each))}
    if not feeding:
        return set()  # the function returns its result to a backward pass elsewhere
    while True:
        read = {last_name(node) for each in feeding for node in own_nodes(each)}
        more = {each for each in statements if not read.isdisjoint(_changed_names(each))}
        if more <= feeding:
            return set(statements) - feeding
        feeding |= more


def _changed_names(statement: ast.stmt) -> set[str]:
    """The variables and attributes that it sets, writes into or appends to."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(changed, "append"))):
            targets = [changed]
        case ast.Assign(targets):
            pass
        case ast.AugAssign(changed) | ast.AnnAssign(changed) | ast.For(changed):
            targets = [changed]
        case _:
            return set()
    return {last_name(node) for target in targets for node in ast.walk(target)} - {""}


def _library(source: Source, start: ast.expr, is_torch: bool) -> str:
    """The module whose operations to use. Code in `keras.ops` must still work on any backend."""
    if canonical(source, _function_of(start)).startswith("keras.ops."):
        return "keras.ops"
    return "torch" if is_torch else "tensorflow"


def _function_of(node: ast.expr) -> ast.expr:
    """What a call calls. Any other expression is returned as it is."""
    return node.func if isinstance(node, ast.Call) else node


def _detaching_chain(start: ast.expr) -> set[ast.expr]:
    """For `x.data.cpu().numpy()`: that expression, `x.data.cpu()` and `x.data`."""
    chain = {start}
    link = _function_of(start)
    while isinstance(link, ast.Attribute):
        name = last_name(link.value)
        if name != "data" and name not in _DETACHING_METHODS:
            break
        chain.add(link.value)
        link = _function_of(link.value)
    return chain


class _Rewriter:
    """Collects the edits. It must be given the statements in the order in which they run."""

    def __init__(self, source: Source, start: ast.expr, library: str, takes_list: bool) -> None:
        self.edits: list[Edit] = []
        self._source = source
        self._library = library
        self._exits = _detaching_chain(start)
        # The variables whose values have left the graph, and are not yet tensors again.
        self._escaped_names: set[str] = set()
        # The variables that hold lists, which become one tensor by `stack`.
        self._list_names: set[str] = set()
        if takes_list and isinstance(start, ast.Call) and start.args:
            self._list_names = {last_name(start.args[0])} - {""}

    def rewrite(self, statement: ast.stmt) -> None:
        value = getattr(statement, "value", None)
        if not isinstance(value, ast.expr) or not self._uses_escaped_value(value):
            self._escaped_names.difference_update(stored_names(statement) or ())
            return
        if isinstance(value, ast.Call) and last_name(value) == "append":
            list_name = _receiver_name(value)
            self._escaped_names.add(list_name)
            self._list_names.add(list_name)
        elif isinstance(statement, ast.Expr):
            return  # it only prints or logs
        self._edit_value(statement, value)
        names = _assigned_names(statement)
        if self._makes_tensor(value):
            self._escaped_names.difference_update(names)
        else:
            self._escaped_names.update(names)
        if isinstance(value, (ast.List, ast.ListComp)):
            self._list_names.update(names)

    def _edit_value(self, statement: ast.stmt, value: ast.expr) -> None:
        text = self._rewritten(value)
        if text == self._source.segment(value):
            return
        if stored_names(statement) == [text]:  # it would become `x = x`
            self.edits.append(editing.remove_statement(self._source, statement))
        else:
            self.edits.append(editing.replace(self._source, value, text))

    def _uses_escaped_value(self, node: ast.AST) -> bool:
        for inner in own_nodes(node):
            if inner in self._exits:
                return True
            if isinstance(inner, ast.Name) and inner.id in self._escaped_names:
                return True
        return False

    def _makes_tensor(self, value: ast.expr) -> bool:
        """Whether the expression passes an escaped value to a function of the framework."""
        for node in ast.walk(value):
            if isinstance(node, ast.Call) and self._uses_escaped_value(node):
                name = canonical(self._source, node.func)
                is_framework = name.startswith(("torch.", "tensorflow.", "keras."))
                if is_framework and name != "keras.ops.convert_to_numpy":
                    return True
        return False

    def _rewritten(self, node: ast.expr) -> str:
        """The text of an expression without its conversions, and with tensor operations."""
        if not self._uses_escaped_value(node):
            return self._source.segment(node)
        if isinstance(node, ast.Attribute) and node.attr == "data" and node in self._exits:
            return self._rewritten(node.value)
        if isinstance(node, ast.Call):
            return self._rewritten_call(node)
        return self._rewritten_children(node)

    def _rewritten_call(self, call: ast.Call) -> str:
        function = call.func
        full_name = canonical(self._source, function)
        is_conversion_method = last_name(function) in (*_DETACHING_METHODS, "astype")
        if isinstance(function, ast.Attribute) and is_conversion_method and not full_name:
            return self._unwrapped(function.value, call)
        if full_name in _CONVERSIONS and call.args:
            argument = call.args[0]
            is_list_display = isinstance(argument, (ast.List, ast.ListComp))
            if is_list_display or last_name(argument) in self._list_names:
                stack = self._library_function("stack", call)
                return self._stacked(stack, argument)
            return self._unwrapped(argument, call)
        return self._rewritten_children(call)

    def _stacked(self, stack: str, items: ast.expr) -> str:
        """The call that makes one tensor of a list. Each row of a matrix is stacked first."""
        if isinstance(items, ast.List) and any(isinstance(row, ast.List) for row in items.elts):
            rows = [
                self._stacked(stack, row) if isinstance(row, ast.List) else self._rewritten(row)
                for row in items.elts
            ]
            return f"{stack}([{', '.join(rows)}])"
        return f"{stack}({self._rewritten(items)})"

    def _unwrapped(self, inner: ast.expr, call: ast.Call) -> str:
        """The text with which `inner` replaces the call around it, in brackets if it needs them."""
        text = self._rewritten(inner)
        # The text decides, since `inner` may itself be a conversion that is gone.
        is_compound = isinstance(ast.parse(f"({text})", mode="eval").body, _COMPOUNDS)
        outer = self._source.parents[call]
        is_indexed = isinstance(outer, ast.Subscript) and outer.value is call
        is_operand = is_indexed or isinstance(outer, (ast.BinOp, ast.UnaryOp, ast.Attribute))
        return f"({text})" if is_compound and is_operand else text

    def _rewritten_children(self, node: ast.expr) -> str:
        """The text of an expression with each child rewritten, and the text between them kept."""
        text = self._source.segment(node)
        position = 0
        for child in _child_expressions(node):
            old = self._source.segment(child)
            new = self._rewritten(child)
            if isinstance(node, ast.Call) and child is node.func and "." in old:
                equivalent = self._numpy_equivalent(node)
                if equivalent:
                    new = self._library_function(equivalent, node)
            position = text.find(old, position)
            if position < 0:
                raise editing.Uneditable("the text of an expression differs from its syntax tree")
            text = text[:position] + new + text[position + len(old) :]
            position += len(new)
        return text

    def _numpy_equivalent(self, call: ast.Call) -> str:
        """The name of the library's function that does what this NumPy call does, or else ""."""
        module, _, name = qualified_name(self._source, call.func).partition(".")
        if module != "numpy":
            return ""
        equivalent = _EQUIVALENTS.get(name)
        if self._library == "torch":
            return equivalent.torch if equivalent else ""
        if self._library == "tensorflow" and equivalent:
            return equivalent.tensorflow
        operation = OPERATIONS.get(name)
        if operation is None or not is_translatable(operation, call):
            return ""
        return operation.keras_name if self._library == "keras.ops" else operation.tensorflow_name

    def _library_function(self, name: str, at: ast.AST) -> str:
        """How to write one of the library's functions at a node. It adds any import needed."""
        text, imports = editing.name_with_import(self._source, f"{self._library}.{name}", at)
        self.edits += imports
        return text


def _receiver_name(call: ast.Call) -> str:
    """The `name` in `name.method()`, or else ""."""
    if isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Name):
        return call.func.value.id
    return ""


def _assigned_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
        return [statement.target.id]
    return stored_names(statement) or []


def _child_expressions(node: ast.expr) -> list[ast.expr]:
    """The expressions directly inside a node, in the order in which they are written."""
    children = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.keyword):
            children.append(child.value)
        elif isinstance(child, ast.expr):
            children.append(child)
    return sorted(children, key=lambda child: (child.lineno, child.col_offset))
