"""A dataset whose order or ids are changed serves only the split, or only its loader."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Program
from suture.source import uses

# Before the split, these leave each row on its own, so that any rows may be held out.
_PLAIN_STAGES = {"TensorSlice", "Map", "ParallelMap", "Cache", "Options", "Range", "Shuffle"}
_SAME_ROWS = {".map", ".cache", ".prefetch"}
_OF_SHUFFLED = {".take", ".skip", "len()", ".cardinality", "cardinality()", ".element_spec"}


def doubts_of_split(proposal: Proposal) -> Iterator[str]:
    program, overlap = Program(proposal), proposal.finding.details.overlap
    stages = overlap.training.stages
    cut = next((i for i, stage in enumerate(stages) if stage.kind in ("Take", "Skip")), 0)
    for stage in stages[:cut]:
        if stage.kind not in _PLAIN_STAGES:
            yield f"the rows pass a {stage.kind} stage before the split, which may belong after it"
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
            if name.id in names and isinstance(name.ctx, ast.Store) and f"{name.id}." in edit.text
        ]
        allowed = {"DataLoader()", "len()", uses.RETURNED}
        yield from program.only(program.uses(stores), allowed, "the present ids")
