"""The author's own comments and names say that what an edit changes is meant to stay."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.core.facets import Direction, Facet
from suture.core.phrases import listing
from suture.evidence.facets import facets
from suture.evidence.facets.identity import Identities
from suture.fix.proposal import Proposal
from suture.source.files import Source, span
from suture.source.syntax import dotted_name, is_stored, last_name, names_in, scope_of, statement_at

_DELIBERATE = (
    r"on purpose|deliberate|intention|by design|must (not|stay)|do(n't| not) (change|remove)"
    r"|adaptation|test.time|monte|uncertaint|new (head|task)|re-?init|from scratch"
)
_KEPT_FIXED = (
    r"frozen|freeze|fixed|stop.?grad|untrained|non.?trainable"
    r"|(do(n't| not)|never|not be|(is|are) not) (train|update|learn)"
)
# The parts of a model that do not learn from the loss. `target_embedding` is not one.
_NOT_TRAINED = re.compile(
    r"(^|[._\[])(frozen|fixed|teacher|ema|shadow|reference|prior|reservoir|cached|precomputed"
    r"|test|val|valid|validation|monitor|baseline"
    r"|target(?!_?(emb|voc|tok|pos|lang|proj)))($|[._\[\d])",
    re.IGNORECASE,
)
_PRETRAINED = re.compile(r"pretrain|backbone|extractor", re.IGNORECASE)
# Names that only say what kind of layer it is, or where it stands.
_PLAIN_NAME = re.compile(
    r"(out(put)?s?|pred(iction)?s?|logits?|prob(abilitie)?s?|scores?|head|top|final|last|layer|main"
    r"|class(es|ifier|ification)?|regress(or|ion)|dense|fc|linear|softmax|sigmoid|act(ivation)?"
    r"|[\d_ /-])*",
    re.IGNORECASE,
)
_OUTPUT_LAYERS = ("Dense", "Activation", "Conv1D", "Conv2D", "Conv3D", "ReLU", "Softmax")
_WEIGHTS_OF_A_LAYER = re.compile(r"(weight|bias)(_\w+)?|kernel|get_weights")


def doubts(proposal: Proposal) -> Iterator[str]:
    if proposal.subject == "api":
        return
    yield from _comments(proposal)
    if proposal.subject == "losses" and proposal.finding.rule != "logits-mixup":
        yield from _named_layers(proposal)
    if proposal.may_change(Facet.TRAINED, Direction.GAINED):
        yield from _woken_weights(proposal)
    if proposal.has_changed(Facet.TRAINED) and proposal.before.derived(facets).trained:
        yield from _named_part(proposal)
    if proposal.may_change(Facet.LOSS_TERMS) and "detach" not in proposal.added:
        yield from _names_of_constants(proposal)


def _comments(proposal: Proposal) -> Iterator[str]:
    may_train = proposal.may_change(Facet.TRAINED, Direction.GAINED)
    words = f"{_DELIBERATE}|{_KEPT_FIXED}" if may_train else _DELIBERATE
    blamed = proposal.finding.location
    own = proposal.before.sources.get(blamed.file)
    found = statement_at(own, blamed.line) if own else None
    for source, statement in [*proposal.old_statements, *([(own, found)] if own and found else [])]:
        first, _, last, _ = span(statement)
        above = source.line(first - 1)
        lines = source.lines[first - 1 : first if hasattr(statement, "body") else last]
        for line in [*lines, above if above.lstrip().startswith("#") else ""]:
            if comment := re.search(rf"#.*\b({words})", line, re.IGNORECASE):
                yield f'a comment there says "{comment[1]}", so the fault may lie elsewhere'


def _named_layers(proposal: Proposal) -> Iterator[str]:
    """A layer that is named after what it predicts may have the right width and activation."""
    for source, edit in proposal.edits:
        at = edit.location.line, edit.location.column
        for call in source.nodes(ast.Call):
            name = next((each.value for each in call.keywords if each.arg == "name"), None)
            if not (isinstance(name, ast.Constant) and last_name(call) in _OUTPUT_LAYERS):
                continue
            is_edited, text = span(call)[:2] <= at <= span(call)[2:], str(name.value)
            if is_edited and not _PLAIN_NAME.fullmatch(text):
                yield f'you named this layer "{text}", so it may be right and the labels wrong'


def _woken_weights(proposal: Proposal) -> Iterator[str]:
    """A teacher, or a backbone that was loaded, starts to train beside the weights that did."""
    before, after = proposal.before, proposal.after
    old, new = before.derived(facets), after.derived(facets)
    earlier = Identities(before, after).weights
    # An optimiser of their own shows that they are meant to train.
    meant = old.trained.union(*(use.weights for use in old.optimisers if not use.updated))
    woken = {weight for weight in new.trained if earlier.get(weight) not in meant}
    if not old.trained:
        woken = set(new.trained)
    apart = {weight for weight in woken if _NOT_TRAINED.search(after.weights[weight].name)}
    is_unfrozen = any(
        re.search(r"(trainable|_grad)_? ?[=(] ?True", s.text) for s in proposal.sources
    )
    if old.trained and not is_unfrozen:
        apart.update(w for w in woken if _PRETRAINED.search(after.weights[w].name))
        if not all(after.weights[weight].loaded for weight in new.trained):
            apart.update(weight for weight in woken if after.weights[weight].loaded)
    if apart and apart != new.trained:
        names = listing(after.weight_names(apart))
        yield f"{names} would start to train, and may be meant to stay fixed"


def _named_part(proposal: Proposal) -> Iterator[str]:
    """Other weights did train, and other code watches those of a layer that did not."""
    differences = proposal.comparison.differences
    woken = {name for d in differences if d.facet is Facet.TRAINED for name in d.weights}
    layers = {name.rpartition(".")[0].rpartition(".")[2] for name in woken} - proposal.model_names
    for source in proposal.sources:
        for node in source.nodes(ast.Attribute):
            name = ast.unparse(node)
            is_of_layer = ast.unparse(node.value).rpartition(".")[2] in layers
            is_watched = bool(_WEIGHTS_OF_A_LAYER.fullmatch(node.attr))
            if is_watched and (is_of_layer or name in woken):
                is_set_up = "init" in ast.unparse(source.parents[node]) or _makes_it(source, node)
                if not (is_set_up or proposal.is_edited(source, node)):
                    yield f"{proposal.where(source, node)} reads {name}, which may be meant to stay"


def _makes_it(source: Source, weight: ast.Attribute) -> bool:
    """Whether it is read by a method that makes the layer."""
    layer, nodes = dotted_name(weight.value), ast.walk(scope_of(source, weight))
    stores = (n for n in nodes if isinstance(n, ast.Attribute) and is_stored(n))
    return layer.startswith("self.") and layer in map(dotted_name, stores)


def _names_of_constants(proposal: Proposal) -> Iterator[str]:
    for _, statement in proposal.old_statements:
        if isinstance(statement, ast.Assign):
            for name in sorted(filter(_NOT_TRAINED.search, names_in(statement))):
                if name != "target":  # labels go by this name too
                    yield f"the gradient would pass through `{name}`, which may be meant to stop it"
