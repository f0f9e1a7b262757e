"""An edit changes one place, while another does the same thing and stays as it was.

Training and evaluation would then disagree, which is worse than the fault that they shared.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.core.edit import Edit
from suture.core.facets import Facet
from suture.core.finding import Location
from suture.fix.proposal import Proposal
from suture.probe.evidence.losses import LossCall
from suture.source.files import Source
from suture.source.syntax import dotted_name, last_name, names_in, own_nodes, scope_of

_OPERATIONS = (ast.Call, ast.BinOp, ast.Subscript)
_RESHAPES = ("view", "reshape")
_SINGULAR = ("div", "divide", "log", "sqrt", "rsqrt")


def doubts(proposal: Proposal) -> Iterator[str]:
    # Modes and shuffling are meant to differ between training and evaluation.
    if proposal.subject in ("api", "modes") or "shuffle" in proposal.added:
        return
    # What reads a model's output is the concern of its shape.
    if proposal.has_changed(Facet.WEIGHTS) or not proposal.may_change(Facet.LOSS):
        for source, edit in proposal.edits:
            yield from _same_expression(proposal, source, edit)
            yield from _same_operand(proposal, source, edit)
    yield from _same_value_with_gradient(proposal)


def _same_expression(proposal: Proposal, source: Source, edit: Edit) -> Iterator[str]:
    is_resized = proposal.has_changed(Facet.WEIGHTS)
    edited = _edited_operation(source, edit)
    if edited is None or not (proposal.changes_values or is_resized):
        return
    # A loss that ran has been judged by the same rule.
    losses = {(c.site.file, c.site.line) for c in proposal.last.all(LossCall) if c.site}
    judged = losses if proposal.subject == "losses" and not proposal.finding.crash else set()
    pattern = _pattern(edited)
    for other in proposal.sources:
        for twin in other.nodes(type(edited)):
            shares_a_name = bool((names_in(twin) - {"self"}) & names_in(edited))
            if not shares_a_name or _pattern(twin) != pattern:
                continue
            if proposal.is_edited(other, twin) or (other.path, twin.lineno) in judged:
                continue
            # A layer of the old size that ran fits its own input.
            if not (is_resized and proposal.has_run(other, twin)):
                place = proposal.where(other, twin)
                yield f"{place} has the same `{ast.unparse(twin)}`, which would stay as it is"


def _edited_operation(source: Source, edit: Edit) -> ast.expr | None:
    """The operation that an edit replaces, or else the innermost one whose operand it changes."""
    start, end = _ends(edit.location)
    around: list[ast.expr] = []
    for node in source.nodes(*_OPERATIONS):
        assert isinstance(node, ast.expr)
        first, last = _ends(source.location(node))
        is_wrapped = (first, last) == (start, end) and source.segment(node) in edit.text
        is_beside = start == end and start in (first, last)
        if first <= start and end <= last and not (is_wrapped or is_beside):
            around.append(node)
    return min(around, key=lambda node: len(source.segment(node)), default=None)


def _ends(place: Location) -> tuple[tuple[int, int], tuple[int, int]]:
    return (place.line, place.column), (place.end_line, place.end_column)


def _pattern(node: ast.AST, depth: int = 2) -> object:
    """Equal for two expressions that do the same to other variables, or to other rows of them."""
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.keyword):
        return node.arg, _pattern(node.value, depth)
    if isinstance(node, ast.Subscript):
        is_rows = isinstance(node.slice, (ast.Slice, ast.Name))
        return "" if is_rows else ast.unparse(node.slice)
    if dotted_name(node) or not depth:
        return ""
    if isinstance(node, ast.Call):
        if last_name(node) in _RESHAPES:  # also the one that undoes it
            return sorted(ast.unparse(size) for size in node.args[1:]) or ast.unparse(node)
        parts = [*node.args, *node.keywords] if depth > 1 else []
        return last_name(node), [_pattern(part, depth - 1) for part in parts]
    return type(node), [_pattern(child, depth - 1) for child in ast.iter_child_nodes(node)]


def _same_value_with_gradient(proposal: Proposal) -> Iterator[str]:
    """As in `x - x.detach()`, where the two differ on purpose."""
    if "detach" not in proposal.removed:
        return
    for source, statement in proposal.old_statements:
        for node in own_nodes(statement):
            if not (isinstance(node, ast.Attribute) and node.attr == "detach"):
                continue
            text = ast.unparse(node.value)
            around = statement if dotted_name(node.value) else scope_of(source, statement)
            for other in ast.walk(around):
                is_operand = isinstance(source.parents.get(other), ast.BinOp)
                if is_operand and isinstance(other, ast.expr) and ast.unparse(other) == text:
                    yield f"`{text}` is used with its gradient too, so the `detach` may be meant"


def _same_operand(proposal: Proposal, source: Source, edit: Edit) -> Iterator[str]:
    """One division by a value is guarded against zero, and another is not."""
    name = _edited_variable(source, edit)
    if proposal.subject != "numerics" or not name:
        return
    for other in proposal.sources:
        divisors = [n.right for n in other.nodes(ast.BinOp) if isinstance(n.op, ast.Div)]
        calls = [call for call in other.nodes(ast.Call) if last_name(call).strip("_") in _SINGULAR]
        for operand in [*divisors, *(argument for call in calls for argument in call.args)]:
            if last_name(operand) == name and not proposal.is_edited(other, operand):
                yield f"{proposal.where(other, operand)} uses `{name}` in the same way, unguarded"


def _edited_variable(source: Source, edit: Edit) -> str:
    """The last name of the variable that an edit wraps, as `y` in `y.long()`. Else ""."""
    place = edit.location
    text = source.line(place.line)[place.column : place.end_column]
    is_variable = all(part.isidentifier() for part in text.split("."))
    return text.rpartition(".")[2] if is_variable and text in edit.text else ""
