"""Reads the examples of a Keras model: the file's inputs, and which of their axes may vary."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from suture.exporter.errors import ExportError
from suture.exporter.keras_models.structures import Path, leaves, port_names, replace_leaves

Arrays = list[Any]
Axis = tuple[int, int]
"""The position of an input, and one of its axes."""


@dataclass(frozen=True)
class Input:
    name: str
    path: Path
    dtype: str
    shape: tuple[int | None, ...]
    """None is a size that may vary."""


@dataclass(frozen=True)
class Signature:
    template: tuple[Any, ...]
    """The arguments of the first example. Every call is made by replacing its arrays."""
    inputs: tuple[Input, ...]
    ties: tuple[tuple[Axis, ...], ...] = ()
    """Each group of axes that the model lets change size together."""

    def arguments(self, values: Sequence[Any]) -> Any:
        paths = (each.path for each in self.inputs)
        return replace_leaves(self.template, dict(zip(paths, values, strict=True)))


def to_array(value: Any) -> Any:
    if hasattr(value, "detach"):  # a torch tensor
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    return np.asarray(value)


def read_examples(
    model: Any, examples: Any, names: Sequence[str] | None
) -> tuple[Signature, list[Arrays]]:
    """Return a signature in which no axis is fixed yet, and the arrays of each example."""
    declared = _declared_inputs(model)
    calls = _calls(examples, len(declared))
    paths = [path for path, leaf in leaves(calls[0]) if hasattr(leaf, "shape")]
    if not paths:
        advice = "pass arrays with a batch axis, as in [(x,)]"
        raise ExportError("the first example holds no array", advice=advice)
    if declared and len(declared) != len(paths):
        raise ExportError(
            f"the model has {len(declared)} inputs, and the example {len(paths)} arrays"
        )
    specs = [_spec_of(model, declared, path, index) for index, path in enumerate(paths)]
    defaults = [_default_name(model, *pair) for pair in zip(paths, specs, strict=True)]
    rows = [_arrays(call, paths, number) for number, call in enumerate(calls, 1)]
    if any(_plain_values(call) != _plain_values(calls[0]) for call in calls):
        raise ExportError(
            "the examples differ in an argument that is not an array, and so is fixed in the file",
            advice="pass it as an array, to make it an input",
        )
    inputs = []
    for index, name in enumerate(port_names(defaults, names, "input")):
        arrays, spec = [row[index] for row in rows], specs[index]
        dtype = _dtype(name, arrays[0], spec, model)
        shape = (None,) * arrays[0].ndim
        if spec is not None and len(spec.shape) == len(shape):
            shape = tuple(spec.shape)
        if any(array.ndim != len(shape) or not array.size for array in arrays):
            raise ExportError(f"{name} is empty in an example, or differs in rank between two")
        inputs.append(Input(name, paths[index], dtype, shape))
    rows = [[x.astype(each.dtype) for x, each in zip(row, inputs, strict=True)] for row in rows]
    return Signature(calls[0], tuple(inputs)), rows


def _declared_inputs(model: Any) -> list[Any]:
    """The symbolic inputs of a functional or sequential model."""
    return list(getattr(model, "inputs", None) or ())


def _calls(examples: Any, input_count: int) -> list[tuple[Any, ...]]:
    """A model with several inputs takes them as one list, which the caller may leave out."""
    if not isinstance(examples, list):
        examples = [examples]
    elif not examples:
        raise ExportError("there are no examples", advice="pass at least one, as in [(x,)]")
    elif len(examples) == input_count > 1 and all(hasattr(x, "shape") for x in examples):
        examples = [examples]
    calls = [each if isinstance(each, tuple) else (each,) for each in examples]
    calls = [(list(call),) if len(call) == input_count > 1 else call for call in calls]
    return [replace_leaves(call, _tensors_as_arrays(call)) for call in calls]


def _tensors_as_arrays(call: tuple[Any, ...]) -> dict[Path, Any]:
    return {path: to_array(leaf) for path, leaf in leaves(call) if hasattr(leaf, "shape")}


def _plain_values(call: tuple[Any, ...]) -> dict[Path, Any]:
    return {path: leaf for path, leaf in leaves(call) if not hasattr(leaf, "shape")}


def _arrays(call: tuple[Any, ...], paths: list[Path], number: int) -> Arrays:
    found = _tensors_as_arrays(call)
    if list(found) != paths:
        raise ExportError(f"example {number} is not arranged like the first")
    return list(found.values())


def _spec_of(model: Any, declared: list[Any], path: Path, index: int) -> Any:
    """Keras matches a dict's keys to the names of inputs that were declared as a list."""
    if not declared:
        return None
    if len(declared) > 1 and not isinstance(model.input, Mapping):
        named = [spec for spec in declared if spec.name == path[-1]]
        if named:
            return named[0]
    return declared[index]


def _default_name(model: Any, path: Path, spec: Any) -> str:
    if isinstance(path[-1], str):
        return path[-1]
    if spec is not None:
        # Keras numbers the inputs that have no name, so theirs differ from run to run.
        is_made_up = spec.name.startswith(("keras_tensor", "input_layer"))
        return "_".join(["input", *map(str, path[1:])]) if is_made_up else str(spec.name)
    parameters = list(inspect.signature(model.call).parameters)
    position = int(path[0])
    argument = parameters[position] if position < len(parameters) else f"input_{position}"
    return "_".join([argument, *map(str, path[1:])])


def _dtype(name: str, array: Any, spec: Any, model: Any) -> str:
    if array.dtype.kind not in "fiub":
        raise ExportError(
            f"{name} holds {array.dtype}, and only numbers can be inputs",
            advice="turn text into numbers before the model, and export the rest of it",
        )
    if spec is not None:
        return str(getattr(spec.dtype, "name", spec.dtype))
    if array.dtype == np.float64 and model.compute_dtype != "float64":
        return "float32"  # as Keras casts it
    return str(array.dtype)


def with_dynamic_axes(
    signature: Signature,
    rows: list[Arrays],
    static: Iterable[str],
    accepts: Callable[[Arrays], bool],
) -> Signature:
    """Fix the axes that `static` names, and those of which the model takes no other size."""
    first = rows[0]
    axes = [(index, axis) for index, array in enumerate(first) for axis in range(array.ndim)]
    labels = {f"{signature.inputs[i].name}.shape[{axis}]": (i, axis) for i, axis in axes}
    static = [static] if isinstance(static, str) else list(static)
    if unknown := [name for name in static if name not in labels]:
        raise ExportError(
            f"static= names {unknown[0]!r}, which is not the size of an input",
            advice=f"the sizes are {', '.join(labels)}",
        )
    fixed = {labels[name] for name in static}
    free = [x for x in axes if x not in fixed and signature.inputs[x[0]].shape[x[1]] is None]

    def sizes(axis: Axis) -> list[int]:
        return [row[axis[0]].shape[axis[1]] for row in rows]

    def can_vary(group: tuple[Axis, ...]) -> bool:
        # A size of 1 is broadcast, so an axis that varies by itself must take two larger ones.
        size = sizes(group[0])[0]
        return any(
            all(accepts(resized(first, group, other)) for other in pair)
            for pair in ((2 * size, 3 * size), (size + 1, size + 2), (size - 1, size - 2))
            if min(pair) > 0
        )

    ties: list[tuple[Axis, ...]] = []
    for axis in free:
        if any(axis in group for group in ties):
            continue
        same_size = tuple(other for other in free if sizes(other) == sizes(axis))
        same_place = tuple(other for other in same_size if other[1] == axis[1])
        # Batch axes always go together.
        groups = [same_place] if axis[1] == 0 else []
        groups += [(axis,), same_place, same_size]
        if group := next(filter(can_vary, dict.fromkeys(groups)), None):
            ties.append(group)
    for axis in fixed:
        if len(set(sizes(axis))) > 1:
            raise ExportError("static= names a size in which the examples differ")
    varying = {axis for group in ties for axis in group}
    varying |= {axis for axis in free if len(set(sizes(axis))) > 1}
    inputs = [
        replace(
            each,
            shape=tuple(
                None if (index, axis) in varying else size
                for axis, size in enumerate(first[index].shape)
            ),
        )
        for index, each in enumerate(signature.inputs)
    ]
    return Signature(signature.template, tuple(inputs), tuple(ties))


def resized(arrays: Arrays, axes: Iterable[Axis], size: int) -> Arrays:
    """Cut or repeat the arrays along those axes."""
    arrays = list(arrays)
    for index, axis in axes:
        arrays[index] = arrays[index].take(np.arange(size), axis, mode="wrap")
    return arrays
