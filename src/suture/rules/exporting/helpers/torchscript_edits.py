"""Rewrites code that TorchScript rejects, in the subset of Python that it compiles."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.core.edit import Edit, Repair
from suture.core.finding import Location
from suture.edits.editing import add_import, fresh_name, insert_after, name_with_import, replace
from suture.source.files import Source
from suture.source.names import assigned_value, local_spelling
from suture.source.syntax import ancestors, dotted_name, enclosing, last_name

# The words in TorchScript's names of those types that can be written as an annotation.
_TYPE_WORDS = {"int", "float", "bool", "str", "Tensor", "Tuple", "List", "Dict"}
_OPTIONAL_WORDS = {"NoneType", "Optional"}


def loop_over_layers(source: Source, rejected: ast.AST, can_compare: bool) -> Iterator[Repair]:
    """Turn `for i in range(n): self.layers[i](x)` into a loop over the layers themselves.

    Unless `n` is written as their `len`, only a comparison of the model's predictions can show
    that the loop reached them all. `can_compare` says whether there are predictions to compare.
    """
    loop = _index_loop(source, rejected)
    if loop is None or not isinstance(loop.target, ast.Name):
        return
    index = loop.target.id
    body = [node for statement in loop.body for node in ast.walk(statement)]
    lookups = [
        node
        for node in body
        if isinstance(node, ast.Subscript) and _is_layer_lookup(source, node, index)
    ]
    lists = list(dict.fromkeys(dotted_name(lookup.value) for lookup in lookups))
    reaches_all = source.segment(loop.iter) in [f"range(len({layers}))" for layers in lists]
    if not lists or not (reaches_all or can_compare):
        return
    names = {layers: _item_name(source, loop, layers) for layers in lists}
    if len(set(names.values())) < len(names):
        return

    target = ", ".join(names.values())
    iterable = f"zip({', '.join(lists)})" if len(lists) > 1 else lists[0]
    needs_index = sum(dotted_name(node) == index for node in body) > len(lookups)
    if needs_index:
        target = f"{index}, ({target})" if len(lists) > 1 else f"{index}, {target}"
        iterable = f"enumerate({iterable})"
    edits = [replace(source, loop.target, target), replace(source, loop.iter, iterable)]
    edits += [replace(source, lookup, names[dotted_name(lookup.value)]) for lookup in lookups]
    choice = "" if reaches_all else "the loop may be meant to stop before the last layer"
    yield Repair("loop over the layers themselves", tuple(edits), choice=choice)


def _index_loop(source: Source, rejected: ast.AST) -> ast.For | None:
    """The innermost `for i in range(n)` whose variable the rejected code uses."""
    names = {dotted_name(node) for node in ast.walk(rejected)}
    for loop in ancestors(source, rejected):
        if isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call):
            is_range = last_name(loop.iter) == "range" and len(loop.iter.args) == 1
            if is_range and dotted_name(loop.target) in names:
                return loop
    return None


def _is_layer_lookup(source: Source, node: ast.Subscript, index: str) -> bool:
    """Whether it is the `self.layers[i]` of `self.layers[i](x)`."""
    parent = source.parents[node]
    is_called = isinstance(parent, ast.Call) and parent.func is node
    return is_called and dotted_name(node.slice) == index and dotted_name(node.value) != ""


def _item_name(source: Source, loop: ast.For, layers: str) -> str:
    """An unused name for one item of a list: "block" for `self.blocks`."""
    scope = enclosing(source, loop, ast.FunctionDef) or source.tree
    taken = {node.id for node in ast.walk(scope) if isinstance(node, ast.Name)}
    plural = layers.rpartition(".")[2].strip("_")
    singular = re.sub(r"(_list|s)$", "", plural)
    name = "layer" if singular in (plural, "filter", "") else singular  # `filter` is a builtin
    return fresh_name(source, name) if name in taken else name


def annotate(source: Source, rejected: ast.AST, name: str, type_name: str) -> Iterator[Repair]:
    """Annotate the parameter `name`, to which a call passes what TorchScript calls `type_name`."""
    for parameter in _parameters_to_annotate(source, rejected, name):
        function = enclosing(source, parameter, ast.FunctionDef)
        if function is None:
            continue
        default = default_of(function, parameter)
        annotation, imports = _annotation(source, function, type_name, default)
        if annotation:
            edit = replace(source, parameter, f"{name}: {annotation}")
            if default is not None:
                edit = _with_spaced_default(source, edit, default)
            yield Repair(f"annotate {name} as {annotation}", (edit, *imports))


def default_of(function: ast.FunctionDef, parameter: ast.arg) -> ast.expr | None:
    """The default value of a positional parameter."""
    pairs = zip(reversed(function.args.args), reversed(function.args.defaults), strict=False)
    return dict(pairs).get(parameter)


def is_none(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _parameters_to_annotate(source: Source, rejected: ast.AST, name: str) -> list[ast.arg]:
    """The rejected parameter, or that of the called function, or else that of each `forward`."""
    if isinstance(rejected, ast.arg):
        return [rejected]
    function_names = {}
    for parameter in source.nodes(ast.arg):
        if parameter.arg == name and parameter.annotation is None:
            function = enclosing(source, parameter, ast.FunctionDef)
            function_names[parameter] = function.name if function else ""
    called = [each for each, owner in function_names.items() if owner == last_name(rejected)]
    return called or [each for each, owner in function_names.items() if owner == "forward"]


def _annotation(
    source: Source, at: ast.AST, type_name: str, default: ast.expr | None
) -> tuple[str, tuple[Edit, ...]]:
    """The annotation for one of TorchScript's types, or "", and the imports that it needs."""
    words = set(re.findall(r"\w+", type_name))
    if not words <= _TYPE_WORDS | _OPTIONAL_WORDS:
        return "", ()
    # None tells nothing of the type. An optional parameter is most often a tensor, such as a mask.
    text = re.sub(r"^Optional\[(.*)\]$", r"\1", type_name).replace("NoneType", "Tensor")
    text = re.sub(r"Tuple|List|Dict", lambda match: match.group().lower(), text)
    imports: tuple[Edit, ...] = ()
    if "Tensor" in text:
        tensor, imports = name_with_import(source, "torch.Tensor", at)
        text = text.replace("Tensor", tensor)
    if not is_none(default) and words.isdisjoint(_OPTIONAL_WORDS):
        return text, imports
    optional = local_spelling(source, "typing.Optional", at)
    if not optional:
        optional = "Optional"
        imports += (add_import(source, "from typing import Optional", at),)
    return f"{optional}[{text}]", imports


def _with_spaced_default(source: Source, edit: Edit, default: ast.expr) -> Edit:
    """Extend the edit of a parameter to write ` = default`, as is usual after an annotation."""
    start, end = edit.location, source.location(default)
    span = Location(start.file, start.line, start.column, end.end_line, end.end_column)
    return Edit(span, f"{edit.text} = {source.segment(default)}")


def store_as_attribute(source: Source, rejected: ast.AST) -> Iterator[Repair]:
    """Store a global constant on the module, where TorchScript can read it."""
    method = enclosing(source, rejected, ast.FunctionDef)
    if not isinstance(rejected, ast.Name) or method is None or not method.args.args:
        return
    owner = source.parents[method]
    if not isinstance(owner, ast.ClassDef) or assigned_value(source, rejected) is rejected:
        return
    methods = (node for node in owner.body if isinstance(node, ast.FunctionDef))
    constructor = next((each for each in methods if each.name == "__init__"), None)
    if constructor is None:
        return
    name, attribute = rejected.id, rejected.id.lower()
    is_taken = any(isinstance(n, ast.Attribute) and n.attr == attribute for n in ast.walk(owner))
    is_shadowed = any(parameter.arg == name for parameter in constructor.args.args)
    if is_taken or is_shadowed:
        return
    method_self, constructor_self = method.args.args[0].arg, constructor.args.args[0].arg
    uses = [node for node in ast.walk(method) if isinstance(node, ast.Name) and node.id == name]
    edits = [replace(source, use, f"{method_self}.{attribute}") for use in uses]
    assignment = f"{constructor_self}.{attribute} = {name}"
    edits.append(insert_after(source, constructor.body[-1], assignment))
    yield Repair(f"keep {name} as an attribute", tuple(edits))
