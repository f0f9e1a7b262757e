"""What the targets are, and what each prediction depends on. These join the line of the inputs."""

from __future__ import annotations

from collections.abc import Iterator

from suture.core.phrases import listing
from suture.evidence import targets
from suture.evidence.process import Process
from suture.evidence.summary.types import Check
from suture.probe.evidence.experiments import SkippedExperiment
from suture.probe.evidence.targets import EXAMPLE, FUTURE, PADDING, QUESTIONS, Dependence

_TOPIC = "data"


def checks(process: Process) -> Iterator[Check]:
    yield from _of_tokens(process)
    compared = targets.compared_columns(process)
    if any(each.columns for each in compared):
        is_fault = any(targets.holds_target(process, each) for each in compared)
        yield Check(_TOPIC, "the target is among the inputs", not is_fault)
    elif any(each.input_node not in process.graph.from_weights for each in compared):
        # The features that a frozen part gives say nothing of its inputs.
        yield Check(_TOPIC, "the target is not among the inputs", True)
    skipped = {each.question for each in process.all(SkippedExperiment)}
    for changed, held, failed in (
        (FUTURE, "no prediction sees its target", "predictions see their targets"),
        (PADDING, "padding has no effect", "padding changes the outputs"),
        (EXAMPLE, "examples stay apart", "the examples of a batch affect each other"),
    ):
        results = [each for each in process.all(Dependence) if each.changed == changed]
        if changed == EXAMPLE and results:
            results = [r for r in results if not r.leaks or targets.first_axis_is_batch(process, r)]
            if not results:
                yield Check("examples", f"{QUESTIONS[EXAMPLE]}; axis 0 may not be the batch", None)
        if changed == FUTURE and any(r.leaks and targets.reconstructs(process, r) for r in results):
            yield Check(_TOPIC, "an autoencoder, which reads its targets", True)
        elif results:
            leaks = any(each.leaks for each in results)
            # Of several models, one may be unchecked, and the line has the inputs of only one.
            if leaks or QUESTIONS[changed] not in skipped:
                yield Check(_TOPIC, failed if leaks else held, not leaks)


def _of_tokens(process: Process) -> Iterator[Check]:
    losses = process.derived(targets.token_losses)
    if targets.ignores_all_labels(process):
        yield Check(_TOPIC, "every label is ignored", False)
    if targets.counts_only_ends(process):
        yield Check(_TOPIC, "only the end token counts", False)
    offsets = targets.offsets([batch for batches in losses for batch in batches])
    if offsets:
        shift = f"shifted by {listing([str(offset) for offset in offsets])}"
        text = f"targets are the inputs{', unshifted' if offsets == [0] else f' {shift}'}"
        yield Check(_TOPIC, text, not any(targets.wrong_offset(process, each) for each in losses))
    if any(targets.visible_share(process, each) for each in losses):
        yield Check(_TOPIC, "the tokens to predict are not masked", False)
    if any(map(targets.padded_share, losses)):
        yield Check(_TOPIC, "padding counts in the loss", False)
    if any(map(targets.ignored_ends, losses)):
        yield Check(_TOPIC, "the end token is ignored", False)
    was_tried = any(each.changed == FUTURE for each in process.all(Dependence))
    skipped = {each.question for each in process.all(SkippedExperiment) if each.topic == _TOPIC}
    was_skipped = bool(skipped - {QUESTIONS[PADDING], QUESTIONS[EXAMPLE]})
    if offsets and offsets[-1] > 0 and not (was_tried or was_skipped):
        hint = "" if process.rehearsed else "; try --rehearse"
        yield Check("targets", QUESTIONS[FUTURE] + hint, None)
