"""The ways in which gradients go unapplied, as the rule hands them to its repairs."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from suture.evidence.places import Place
from suture.probe.evidence.training import Backward, Update
from suture.source.definition_chains import unique_origin
from suture.source.files import Source
from suture.source.syntax import dotted_name, last_name, scope_of


@dataclass(frozen=True)
class WrongOrder:
    """A call of `step` or `zero_grad` is misplaced."""

    misplaced: Place
    belongs_after: Place
    passes: tuple[Backward, ...]  # those whose gradients are for the step
    empty_step: Update | None = None  # a step that found its gradients cleared


@dataclass(frozen=True)
class MissingStep:
    """A PyTorch optimiser never steps."""

    backward: Place
    optimiser_name: str  # "" if the source does not show it
    wrong_step: Place | None  # a step of another optimiser, where this one's should be
    passes: tuple[Backward, ...]
    optimiser: Place


@dataclass(frozen=True)
class MissingBackward:
    """A step has no backward pass of its own. There is no repair."""


@dataclass(frozen=True)
class UnusedTapeGradients:
    """Nothing applies the result of `tape.gradient`."""

    gradient_call: Place


Details = WrongOrder | MissingStep | MissingBackward | UnusedTapeGradients


def name_of_optimiser(source: Source, constructor: Place, near: ast.AST) -> str:
    """The optimiser's name in the function around `near`, or else where it is made, or else ""."""
    for node in ast.walk(scope_of(source, near)):
        if not isinstance(node, (ast.Name, ast.Attribute)) or not isinstance(node.ctx, ast.Load):
            continue
        if dotted_name(node) and unique_origin(source, node) is constructor.syntax:
            return dotted_name(node)
    if constructor.source is not None and constructor.syntax is not None:
        factory = getattr(scope_of(constructor.source, constructor.syntax), "name", None)
        for node in ast.walk(scope_of(source, near)):
            match node:
                case ast.Assign([target], ast.Call() as call) if last_name(call) == factory:
                    if name := dotted_name(target):
                        return name
    assignment = constructor.statement
    if isinstance(assignment, ast.Assign):
        targets, values = _elements(assignment.targets[0]), _elements(assignment.value)
        for target, value in zip(targets, values, strict=False):
            if value is constructor.syntax:
                return dotted_name(target)
    return ""


def _elements(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, (ast.Tuple, ast.List)) else [node]
