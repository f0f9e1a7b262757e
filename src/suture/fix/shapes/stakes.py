"""What a script does with its model besides scoring it. No score can speak for these uses."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.evidence.facets import facets
from suture.evidence.places import call_stack
from suture.evidence.saved_weights import has_other_files
from suture.fix.shapes import run_order
from suture.fix.shapes.call_graph import FORWARD
from suture.fix.shapes.program import SHOWN, Program
from suture.fix.shapes.sites import is_on, lines_of
from suture.probe.evidence.saving import Saved
from suture.probe.evidence.training import Fit
from suture.source import uses
from suture.source.syntax import enclosing, function_name, last_name, names_in
from suture.source.uses import Node, Use

_WRITERS = re.compile(
    r"save(txt|z|z_compressed|mat|_image)?|im(write|save)|dump|write_(text|bytes)|tofile"
    r"|to_(csv|parquet|excel|pickle)"
)
_WEIGHTS = "get_weights|weights?|kernel|bias|embeddings"
_PREDICTS = ("predict", "predict_on_batch")
# In these calls a library runs the model, and gives back only scores.
_ONLY_SCORES = re.compile(r"fit|evaluate|(train|test)_on_batch|train|test|validate")
_MEASURES = re.compile(
    r".*(loss|criterion|entropy|error|acc(uracy)?|score|metric|auc|confusion|report).*"
    r"|mse|mae|bce|eq|equal|(all|is)close|update(_state)?",
    re.IGNORECASE,
)
_OF_THE_SHAPE = {".shape", ".size", ".ndim", ".dtype", ".device", ".numel", "len()"}


def stakes(program: Program) -> Iterator[str]:
    """Each as a phrase that names what an edit may change."""
    process = program.proposal.last
    writers = (call for _, call in program.nodes(ast.Call) if _writes_a_file(call))
    if process.all(Saved) or has_other_files(process) or any(writers):
        yield "what the script saves"
    for source, call in unscored_predictions(program):
        yield f"the predictions of {program.where(source, call)}"
    for source, read in weights_read(program):
        yield f"the weights that {program.where(source, read)} reads"


def predictions(program: Program) -> list[Node]:
    """The calls of a model that are not trained on, also in code that did not run."""
    runs = program.process.derived(facets).calls
    training = lines_of(run.site for run in runs if run.trains)
    frames = {frame for run in runs if not run.trains for frame in call_stack(run.site)}
    calls = [node for frame in frames for node in program.made_at(frame)]
    classes = {layer.kind for layer in program.process.layers.values()}  # name unnamed models
    calls += program.calls(*program.proposal.model_names - classes, *_PREDICTS)
    calls += _calls_of_parts(program)
    calls = [(s, call) for s, call in dict.fromkeys(calls) if not is_on(training, s, call)]
    calls.sort(key=lambda each: (each[0].path, getattr(each[1], "lineno", 0)))
    return [(s, call) for s, call in calls if not isinstance(s.parents[call], ast.Expr)]


def _calls_of_parts(program: Program) -> list[Node]:
    """After a `fit`, the calls of single layers, which leave no record."""
    process = program.process
    fits = [node for fit in process.all(Fit) for node in program.made_at(fit.site, "fit")]
    if not fits:
        return []
    later = {node for fit in fits for _, node in run_order.code_after(program, *fit)}
    layers = [layer for layer in process.layers.values() if layer.role != "loss"]
    made = [node for layer in layers for node in program.made_at(layer.made, layer.kind)]
    called = (use for use in program.uses(made) if use.how == uses.CALLED)
    return [(use.source, use.node) for use in called if use.node in later]


def unscored_predictions(program: Program) -> list[Node]:
    found = (each for each in predictions(program) if _gives_a_models_output(program, each))
    return [each for each in found if not is_only_scored(program, each)]


def is_only_scored(program: Program, call: Node) -> bool:
    """Whether its result is compared with something, and is not also shown or handed on."""
    source, node = call
    targets = getattr(source.parents[node], "targets", ())
    if any("loss" in name.lower() for target in targets for name in names_in(target)):
        return True  # the model scores itself
    found = _uses_until_scored(program, call)
    return any(map(_scores, found)) and not any(map(_hands_on, found))


def _uses_until_scored(program: Program, value: Node) -> list[Use]:
    def onward(use: Use) -> list[Node]:
        return [] if _scores(use) or use.how in _OF_THE_SHAPE else program.made_of(use)

    return program.follow([value], onward)


def _gives_a_models_output(program: Program, call: Node) -> bool:
    """A helper and a forward pass are left out, since the call of the whole model is followed."""
    source, node = call
    if not isinstance(node, ast.Call) or function_name(source, node) in FORWARD:
        return False
    return not (program.definitions(source, node.func) or _ONLY_SCORES.fullmatch(last_name(node)))


def _scores(use: Use) -> bool:
    """Whether it compares the value with another variable, such as the labels."""
    parts = list(ast.iter_child_nodes(use.node))
    if any(isinstance(each, (ast.Eq, ast.NotEq, ast.Sub)) for each in parts):
        return not any(isinstance(each, ast.Constant) for each in parts)
    return bool(_MEASURES.fullmatch(use.how.strip(".()")))


def _hands_on(use: Use) -> bool:
    """A call whose result is not used is made for its effect, as a plot or a write is."""
    if _scores(use) or use.how in ("append()", "extend()", ".append", ".extend"):
        return False
    source, result = use.result
    return use.how in SHOWN or isinstance(source.parents.get(result), ast.Expr)


def weights_read(program: Program) -> Iterator[Node]:
    """Outside the model's classes, and on the way to something that is shown or handed on."""
    for source, read in program.attributes_like(_WEIGHTS):
        if not enclosing(source, read, ast.ClassDef):
            found = _uses_until_scored(program, (source, read))
            if any(use.how in SHOWN - {uses.RETURNED} for use in found):
                yield source, read


def _writes_a_file(call: ast.Call) -> bool:
    """Predictions and tables are written in ways that the probe does not watch."""
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    texts = (str(each.value) for each in given if isinstance(each, ast.Constant))
    if last_name(call) == "open":
        return any(re.fullmatch(r"[wax][bt+]*", each) for each in texts)
    return bool(_WRITERS.fullmatch(last_name(call)))
