"""The calls of `np.savez` that write a model's weights, as opposed to data or results."""

from __future__ import annotations

import ast
import re

from suture.evidence.places import place
from suture.evidence.process import Process
from suture.probe.evidence.saving import ArraysWritten
from suture.source.files import Source
from suture.source.names import canonical
from suture.source.syntax import dotted_name, last_name, names_in
from suture.source.use_def import Via, name_definitions

FUNCTIONS = re.compile(r"numpy\.savez(_compressed)?")
_ALL_WEIGHTS = ("state_dict", "get_weights", "parameters", "named_parameters")
# Methods and attributes that give the same values in another form.
_CONVERSIONS = {"items", "values", "detach", "data", "cpu", "to", "numpy", "clone", "copy"}
_CONVERSIONS |= {"float", "half", "astype"}
_MAX_ASSIGNMENTS = 3  # through which an argument is followed back


def weight_arrays(process: Process) -> list[ArraysWritten]:
    found = []
    for written in process.all(ArraysWritten):
        where = place(process.sources, written.site, "savez", "savez_compressed")
        source, call = where.source, where.syntax
        if source is not None and isinstance(call, ast.Call) and writes_weights(source, call):
            found.append(written)
    return found


def writes_weights(source: Source, call: ast.Call) -> bool:
    arguments = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    return any(_has_weights(source, each, _MAX_ASSIGNMENTS) for each in arguments)


def _has_weights(source: Source, value: ast.AST, assignments: int) -> bool:
    inner = _unconverted(source, value)
    if isinstance(inner, ast.Call):
        return last_name(inner) in _ALL_WEIGHTS
    if isinstance(inner, ast.Attribute):
        # Edges and samples have a `weight` too, but not one that needs `detach`.
        return inner.attr == "weight" and last_name(source.parents[inner]) in ("detach", "data")
    if isinstance(inner, ast.Dict):
        return any(_has_weights(source, each, assignments) for each in inner.values)
    if isinstance(inner, (ast.DictComp, ast.ListComp, ast.GeneratorExp)):
        item = _unconverted(source, inner.value if isinstance(inner, ast.DictComp) else inner.elt)
        loop = inner.generators[-1]
        is_kept = dotted_name(item) in names_in(loop.target)  # and not its norm or its gradient
        return is_kept and _has_weights(source, loop.iter, assignments)
    if isinstance(inner, ast.Name) and assignments:
        return any(
            each.via is Via.ASSIGNMENT and _has_weights(source, each.node, assignments - 1)
            for each in name_definitions(source, inner.id, inner)
        )
    return False


def _unconverted(source: Source, value: ast.AST) -> ast.AST:
    """`w` for `w.detach().cpu().numpy()`, `np.asarray(w)` or `*w`."""
    if isinstance(value, ast.Starred):
        return _unconverted(source, value.value)
    if isinstance(value, ast.Call) and value.args:
        is_array = canonical(source, value.func) in ("numpy.array", "numpy.asarray")
        if is_array or dotted_name(value.func) in ("enumerate", "dict", "list"):
            return _unconverted(source, value.args[0])
    attribute = value.func if isinstance(value, ast.Call) else value
    if isinstance(attribute, ast.Attribute) and attribute.attr in _CONVERSIONS:
        return _unconverted(source, attribute.value)
    return value
