"""Tokens were added to a tokenizer, and the `transformers` model has no rows for them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.core.edit import Repair
from suture.edits import editing
from suture.edits.blocks import block_of
from suture.evidence.code_in_use import CodeInUse
from suture.evidence.places import Place
from suture.evidence.process import Process
from suture.probe.evidence.dataflow import Layer
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.source.files import Source
from suture.source.syntax import ancestors, dotted_name, last_name, scope_of

_ADDING = ("add_tokens", "add_special_tokens")
_TOKEN_TABLE = re.compile(r"(word_embeddings|embed_tokens|wte|shared|embed_in|tok_embeddings)$")


def mismatch(process: Process, table: Layer, made: Place | None, message: str) -> Mismatch | None:
    """`made` is the user's call that constructed the table, or the model around it."""
    if not _TOKEN_TABLE.search(table.name) or made is None or made.syntax is None:
        return None
    additions = list(_additions(process))
    if last_name(made.syntax) == table.kind or not additions:
        return None
    return Mismatch(
        additions[-1],
        message,
        "these tokens get new ids, and the model has no rows for them",
        "call `model.resize_token_embeddings(len(tokenizer))` after adding the tokens",
        list(_resize(additions, made)),
        related=[(made, "The model is made here")],
        other_layer=table,
    )


def _additions(process: Process) -> Iterator[Place]:
    in_use = process.derived(CodeInUse)
    for source in filter(None, map(process.sources.get, in_use.files)):
        for call in sorted(source.nodes(ast.Call), key=lambda call: call.lineno):
            if last_name(call) in _ADDING and in_use.includes(source.location(call)):
                yield Place(source.location(call), source, call)


def _resize(additions: list[Place], made: Place) -> Iterator[Repair]:
    """Only where one block has both the model and all the additions to one tokenizer."""
    source, creation = made.source, made.statement
    if source is None or not isinstance(creation, ast.Assign):
        return
    model, block = dotted_name(creation.targets[0]), block_of(source, creation)
    calls = [each.syntax for each in additions if isinstance(each.syntax, ast.Call)]
    tokenizers = {dotted_name(call.func).rpartition(".")[0] for call in calls}
    statements = [_statement_in(source, block, call) for call in calls]
    if not model or len(tokenizers) != 1 or "" in tokenizers or None in statements:
        return
    if any(scope_of(source, call) is not scope_of(source, creation) for call in calls):
        return
    last = max([creation, *filter(None, statements)], key=block.index)
    # An optimiser or an adapter that was made in between would keep the old table.
    between = block[block.index(creation) + 1 : block.index(last) + 1]
    if any(dotted_name(node) == model for each in between for node in ast.walk(each)):
        return
    text = f"{model}.resize_token_embeddings(len({tokenizers.pop()}))"
    yield Repair(
        "resize the model's embeddings",
        (editing.insert_after(source, last, text),),
        kind="added-tokens",
    )


def _statement_in(source: Source, block: list[ast.stmt], node: ast.AST) -> ast.stmt | None:
    around = (each for each in ancestors(source, node) if isinstance(each, ast.stmt))
    return next((each for each in around if each in block), None)
