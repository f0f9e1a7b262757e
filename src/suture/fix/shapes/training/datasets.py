"""A dataset whose order or ids are changed serves only the split, or only its loader."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Program
from suture.source import uses
from suture.source.files import Source
from suture.source.syntax import enclosing, function_name, is_stored, last_name

# Before the split, these leave each row on its own, so that any rows may be held out.
_PLAIN_STAGES = {"TensorSlice", "Map", "ParallelMap", "Cache", "Options", "Range", "Shuffle"}
_LATER_STAGES = {"Take", "Skip", "Batch", "ParallelBatch", "PaddedBatch", "Prefetch", "Repeat"}
_SAME_ROWS = {".map", ".cache", ".prefetch"}
_OF_SHUFFLED = {".take", ".skip", "len()", ".cardinality", "cardinality()", ".element_spec"}
_SAME_ID = {".get", "tensor()", "as_tensor()", "LongTensor()", "array()", "int()", ".long"}


def doubts_of_split(proposal: Proposal) -> Iterator[str]:
    program, overlap = Program(proposal), proposal.finding.details.overlap
    stages = overlap.training.stages
    cut = next((i for i, stage in enumerate(stages) if stage.kind in ("Take", "Skip")), 0)
    for stage in stages[:cut]:
        if stage.kind not in _PLAIN_STAGES:
            yield f"the rows pass a {stage.kind} stage before the split, which may belong after it"
    for stage in stages[cut:]:
        if stage.kind not in _PLAIN_STAGES | _LATER_STAGES:
            yield f"the rows pass a {stage.kind} stage, which may count on their order"
    yield from program.none_of(program.attributes("zip"), "the same order in two datasets")
    shuffled = program.made_at(overlap.reshuffle.site, "shuffle")
    found = program.uses(shuffled, _SAME_ROWS)
    own = {node for _, call in shuffled for node in ast.walk(call)}
    others = [use for use in found if use.node not in own]
    yield from program.only(others, _OF_SHUFFLED, "a new order in each pass")
    if len({stage.site for stage in stages[:cut] if stage.reshuffles}) > 1:
        yield "the rows are shuffled twice before the split"


def doubts_of_ids(proposal: Proposal) -> Iterator[str]:
    program, pair = Program(proposal), proposal.finding.details.pair
    for source, edit in proposal.edits:
        names = {variable.name for variable in pair.evaluation.variables}
        stores = [
            (source, name)
            for name in source.nodes(ast.Name)
            if name.id in names and is_stored(name) and f"{name.id}." in edit.text
        ]
        allowed = {"DataLoader()", "len()", uses.RETURNED}
        yield from program.only(program.uses(stores), allowed, "the present ids")
        for _, store in stores:
            yield from _other_uses_of_the_rows(program, source, source.parents[store])
        yield from _other_uses_of_an_id(program, edit.text.split()[-1].rpartition(".")[2])
    for source, node in program.attributes("dataset"):
        yield from program.only(program.uses([(source, node)]), {"len()"}, "the present ids")


def _other_uses_of_the_rows(program: Program, source: Source, made: ast.AST) -> Iterator[str]:
    """Other code could number the same rows again, as for the names in a report."""
    call = getattr(made, "value", None)
    for rows in getattr(call, "args", [])[:1]:
        found = program.uses(program.behind(source, rows)) if isinstance(rows, ast.Name) else []
        others = [use for use in found if not _is_inside(use, last_name(call or rows))]
        yield from program.only(others, {"len()"}, "the present ids")


def _is_inside(use: uses.Use, class_name: str) -> bool:
    return getattr(enclosing(use.source, use.value, ast.ClassDef), "name", "") == class_name


def _other_uses_of_an_id(program: Program, attribute: str) -> Iterator[str]:
    """The dataset only hands an id out. A table that it looks the id up in has the old order."""
    for source, node in program.attributes(attribute):
        if function_name(source, node) == "__getitem__":
            found = program.uses([(source, node)], _SAME_ID, _is_looked_up_or_listed)
            yield from program.only(found, {uses.RETURNED}, "the present ids")


def _is_looked_up_or_listed(use: uses.Use) -> bool:
    return use.takes_an_item or isinstance(use.node, (ast.ListComp, ast.List, ast.Dict))
