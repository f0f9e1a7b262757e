"""A new `eval()` or `train()`: only the stock layers heed the mode, and nothing samples."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.fix.proposal import names_in
from suture.fix.shapes import run_order
from suture.fix.shapes.program import Program
from suture.rules.modes.helpers.intent import repeats_on_same_input
from suture.source.files import Source
from suture.source.syntax import call_argument, last_name

_STATISTICS = re.compile(r"running_(mean|var)|(reset|track)_running_stats|update_bn")
_OF_SAMPLES = {"std", "var", "quantile", "percentile", "expand", "repeat", "repeat_interleave"}


def other_readers(program: Program) -> Iterator[str]:
    """`self.training` may only be handed to a function such as `F.dropout`."""
    for use in program.uses(program.attributes("training")):
        if "dropout" not in use.how and use.how != "print()":
            yield program.counts_on(use.source, use.value, "the present mode")
    for source, node in program.attributes("training"):
        if isinstance(source.parents[node], (ast.If, ast.IfExp, ast.BoolOp)):
            yield program.counts_on(source, node, "the present mode")
    for source in program.sources:
        for member in source.nodes(ast.Attribute):
            if _STATISTICS.fullmatch(member.attr):
                yield program.counts_on(source, member, "the present mode")
        for call in source.nodes(ast.Call):
            if "Norm" in last_name(call) and call_argument(call, "momentum") is not None:
                yield program.counts_on(source, call, "the statistics of each batch")
        for method in source.nodes(ast.FunctionDef):
            is_a_method = isinstance(source.parents[method], ast.ClassDef)
            if method.name in ("train", "eval") and is_a_method and "super" in names_in(method):
                yield program.counts_on(source, method, "the present mode")


def samplers(program: Program, source: Source, statement: ast.AST) -> Iterator[str]:
    """The code after it runs nothing twice on one input, and takes no spread of results."""
    for later in run_order.later(program, source, statement):
        if run_order.trains(program, *later):
            continue
        for owner, node in run_order.reached(program, *later):
            if not isinstance(node, ast.Call):
                continue
            is_repeated = node.args and last_name(node) != "range"
            is_repeated = is_repeated and repeats_on_same_input(owner, node)
            if is_repeated or last_name(node) in _OF_SAMPLES:
                yield program.counts_on(owner, node, "draws of the dropout")
