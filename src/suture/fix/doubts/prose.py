"""The author has explained the code that an edit changes, in words that suture cannot read.

A label such as "backward pass" says nothing that the code does not. A sentence at the edit usually
says why the code is as it is, and a repair may go against that. Real code has sentences everywhere,
so one further off counts only if it has a word of the repair's subject.
"""

from __future__ import annotations

import ast
import io
import re
import tokenize
from collections.abc import Iterator

from suture.core.finding import Location
from suture.fix.proposal import Proposal
from suture.source.files import Source, span
from suture.source.loops import ancestors_in_scope
from suture.source.syntax import ancestors, last_name, own_nodes, statement_at, statement_of
from suture.source.uses import uses_of, variables_behind

_SENTENCE = 6  # words; a shorter comment is a label
_SUMMARY = 10  # words; a shorter docstring only says what its function is for
_SECTION = 4  # lines
_WORD = re.compile(r"[^\W\d_]{2,}")
_STEM = 6  # letters, so that "schedule" names a scheduler
_IN_ANY_HEADER = {"model", "torch", "kera", "train", "data", "python", "self", "arg", "from"}
_SENTENCE_END = re.compile(r"(?<=\.)\s|\n\n")
_OF_OLD_GRADIENTS = re.compile(
    r"earlier|previous|momentum|\bkeep|kept|carr[yi]|across|clear|zero|reset|[^\x00-\x7f]", re.I
)
_OF_VALUES = (
    r"probab|logit|chance|label|class|code|positive|negative|bound|range|between|scale|unit|weight|pair"
    r"|column|channel|axis|order|layout|pad|\bids?\b|index|precis|first|zero|missing|mask"
)
_OF_LEARNING = (
    r"gradient|frozen|freez|fixed|train|learn|updat|constant|momentum|accumul|stay|keep|kept"
)
_WORDS_OF_SUBJECT = {
    "losses": _OF_VALUES,
    "numerics": _OF_VALUES,
    "operands": _OF_VALUES + r"|feature|size|width",
    "gradients": _OF_LEARNING,
    "steps": _OF_LEARNING + r"|step|rate|epoch",
    "modes": r"drop|norm|statistic|mode\b|noise|random|sampl|uncertain|adapt|frozen|freez|running",
}
_PARAMETERS = re.compile(r"^(:param|Args:|Parameters\n).*?(?=^:?[Rr]eturn|\Z)", re.M | re.S)
_FOR_A_TOOL = re.compile(r"#\s*(\w+\[|(type|noqa|pylint|pragma|suture|fmt|env)\b)")


def doubts(proposal: Proposal) -> Iterator[str]:
    if not proposal.is_a_choice:
        return
    own = _own_statements(proposal)
    # Where a layer or an optimiser is made does not depend on what the values mean.
    near = [] if proposal.finding.crash and proposal.subject == "steps" else _neighbours(own)
    near = [each for each in near if not _begins_a_section(*each)]
    found = [(s, *each) for s, statement in [*own, *near] for each in _explanations(s, statement)]
    found += [(s, 1, text) for s, statement in own for text in _in_the_header(s, statement)]
    edited = [*proposal.old_statements, *_statements_at(proposal, [proposal.finding.location])]
    at_the_edit = {(s.path, line) for s, each in edited for line, _ in _comment_on(s, each)}
    subject = _WORDS_OF_SUBJECT.get(proposal.subject, "")
    speaks_of_it = re.compile(rf"{subject}|[^\x00-\x7f]", re.IGNORECASE).search
    found = [
        (s, n, text) for s, n, text in found if (s.path, n) in at_the_edit or speaks_of_it(text)
    ]
    if _only_clears_gradients(proposal):
        found = [each for each in found if _OF_OLD_GRADIENTS.search(each[2])]
    for source, line, text in found:
        place = proposal.where_before(source, line)
        start = " ".join(text.lstrip("# ").split()[:_SENTENCE])
        yield f'{place} explains this code ("{start} ..."), and suture cannot read that'


def _only_clears_gradients(proposal: Proposal) -> bool:
    """The trials compare accumulation, so only words about keeping old gradients matter."""
    is_inserted = "zero_grad" in proposal.added and not proposal.old_statements
    return proposal.finding.rule == "gradients-not-cleared" and is_inserted


def _own_statements(proposal: Proposal) -> list[tuple[Source, ast.stmt]]:
    """Those of the edit and of the finding."""
    finding = proposal.finding
    places = [edit.location for edit in proposal.repair.edits]
    places += [finding.location, *(each.location for each in finding.related)]
    return _statements_at(proposal, places)


def _statements_at(proposal: Proposal, places: list[Location]) -> list[tuple[Source, ast.stmt]]:
    files = ((proposal.before.sources.get(place.file), place.line) for place in places)
    return [(s, found) for s, line in files if s and (found := statement_at(s, line))]


def _neighbours(own: list[tuple[Source, ast.stmt]]) -> list[tuple[Source, ast.stmt]]:
    """The statements that feed these, and those that they feed."""
    near = []
    for source, statement in own:
        for node in own_nodes(statement):
            if not _is_variable(node):
                continue
            if isinstance(getattr(node, "ctx", None), ast.Load):
                near += variables_behind([source], source, node)
            else:
                near += [(use.source, use.value) for use in uses_of([source], [(source, node)])]
    variables = ((source, node) for source, node in near if not isinstance(node, ast.arg))
    return [(s, found) for s, node in variables if (found := statement_of(s, node))]


def _begins_a_section(source: Source, statement: ast.stmt) -> bool:
    """A comment above several statements is their heading, and says little of the first one."""
    first, _, last, _ = span(statement)
    is_headed = (
        source.line(first - 1).lstrip().startswith("#") and not source.line(first - 2).strip()
    )
    return is_headed and all(source.line(last + n).strip() for n in range(1, _SECTION))


def _is_variable(node: ast.AST) -> bool:
    is_own_attribute = isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"
    return is_own_attribute or isinstance(node, ast.Name)


def _explanations(source: Source, statement: ast.stmt) -> Iterator[tuple[int, str]]:
    """On or above a statement or a block around it, or in the docstring of what holds it."""
    for each in [statement, *ancestors_in_scope(source, statement)]:
        if isinstance(each, ast.stmt):
            yield from _comment_on(source, each)
    for each in [statement, *ancestors(source, statement)]:
        if isinstance(each, (ast.FunctionDef, ast.ClassDef)):
            text = _PARAMETERS.sub("", ast.get_docstring(each) or "")
            if len(_WORD.findall(text)) >= _SUMMARY:
                yield each.body[0].lineno, text


def _comment_on(source: Source, statement: ast.stmt) -> Iterator[tuple[int, str]]:
    comments = source.derived(_comments)
    first, _, last, _ = span(statement)
    last = first if hasattr(statement, "body") else last
    while first - 1 in comments and source.line(first - 1).lstrip().startswith("#"):
        first -= 1
    lines = [line for line in range(first, last + 1) if line in comments]
    text = " ".join(comments[line] for line in lines)
    if len(_WORD.findall(text)) >= _SENTENCE:
        yield lines[0], text


def _in_the_header(source: Source, statement: ast.stmt) -> Iterator[str]:
    """The sentences of a file's docstring, after its first, that name something in a statement."""
    names = {last_name(node) for node in own_nodes(statement)}
    words = {_stem(word) for name in names for word in _WORD.findall(name) if len(word) > 3}
    for sentence in _SENTENCE_END.split(ast.get_docstring(source.tree) or "")[1:]:
        said = set(map(_stem, _WORD.findall(sentence)))
        if len(said) >= _SENTENCE and said & words - _IN_ANY_HEADER:
            yield sentence


def _stem(word: str) -> str:
    return word.lower().removesuffix("s")[:_STEM]


def _comments(source: Source) -> dict[int, str]:
    tokens = tokenize.generate_tokens(io.StringIO(source.code, newline=None).readline)
    found = (token for token in tokens if token.type == tokenize.COMMENT)
    return {each.start[0]: each.string for each in found if not _FOR_A_TOOL.match(each.string)}
