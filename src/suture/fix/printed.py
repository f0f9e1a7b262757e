"""What a script prints is its author's own test of it, and has to speak for a repair.

A score shows by itself whether it got better. Any other number does not, so an edit that clearly
changes one needs a training that got better.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator, Sequence
from statistics import fmean

from suture.core.facets import Facet
from suture.evidence.facets import facets
from suture.fix import scores
from suture.fix.proposal import Proposal
from suture.probe.evidence.training import Losses
from suture.proofs.training import losses
from suture.proofs.trial import Unproved
from suture.rules.saving.helpers.lost_state import Provenance
from suture.runner.trials import Attempt

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")
_WORD = re.compile(r"[a-z][a-z\d]+")
_FAILED_TEST = re.compile(r"(?<![=\w])False\b")
_MAY_BE_FALSE = {"nan", "inf", "cuda", "gpu", "training"}
_OF_THE_RUN = re.compile(
    r"\b(time|took|elapsed|sec(ond)?s?|ms|it/s|eta|memory|mb|epochs?|lr)\b|\ds\b"
    r"|\b([sf]ps|speed|throughput|mfu)\b|/s\b"
)
# After a save or an export, these compare the file with the model.
_OF_A_COPY = re.compile(r"diff|gap|deviat|mismatch|disagree|drift")
_NEGLIGIBLE, _SLIGHT = 0.001, 0.05  # as differences
# Factors by which a number changes: a better training accounts for the first, but not the second.
_CLEARLY, _UTTERLY = 1.3, 10.0
_OF_TRAINING = (Facet.STALE, Facet.APPLIED, Facet.ACCUMULATION, Facet.LOSS)
_LAST = 5  # losses
_HUGE = 1e6  # what a division by a guard gives


def has_results(proposals: Sequence[Proposal], output: str) -> bool:
    """Whether there is anything to compare with a run from before these repairs."""
    if scores.has_scores(output):
        return True
    return bool(_results(proposals[-1], output)) and not any(map(_voids_the_results, proposals))


def check_alone(proposals: Sequence[Proposal], before: str, after: str) -> None:
    """This much can be asked even where the script crashed before it printed its results."""
    scores.check_finite(before, after)
    old = set(_own_lines(proposals[-1], before))
    for line in _own_lines(proposals[-1], after):
        may_be_false = _MAY_BE_FALSE.intersection(_WORD.findall(line.lower()))
        if line not in old and _FAILED_TEST.search(line) and not may_be_false:
            raise Unproved(f'the script then prints "{line}", which may be a test that fails')
    if not any(proposal.is_a_choice for proposal in proposals):
        return
    if (gap := scores.gap(after)) and not scores.gap(before):
        raise Unproved(f"the script then prints {gap}")
    if any(proposal.subject == "numerics" for proposal in proposals):
        for line in set(_own_lines(proposals[-1], after)) - old:
            if any(abs(float(number)) > _HUGE for number in _NUMBER.findall(line)):
                raise Unproved(f'the script then prints "{line}"')


def check_against(proposals: Sequence[Proposal], first: Attempt, last: Attempt) -> None:
    """Raises Unproved by the outputs of two runs that both got to their end."""
    before, after = first.ending.output, last.ending.output
    loss_growth = max(map(scores.growth_of_loss, proposals))
    first_loss = next(iter(losses(first.process).values()), math.inf)
    if reason := scores.worse(before, after, loss_growth, not last.shortened, first_loss):
        raise Unproved(reason)
    if any(map(_voids_the_results, proposals)):
        return
    # A training that got better gives other results. Any other score accounts only for itself.
    is_retrained = any(each.subject not in ("saving", "exporting") for each in proposals)
    is_retrained &= not any(each.has_changed(Facet.EVALUATION_MODES) for each in proposals)
    is_explained = is_retrained and has_improved(first, last)
    # A part that is meant to stay fixed, or noise that is meant, also costs some of the score.
    if is_explained and not any(proposal.subject in ("modes", "steps") for proposal in proposals):
        return
    is_explained |= all(map(_was_another_model, proposals))
    old, new = _results(proposals[-1], before), _results(proposals[-1], after)
    for words, was, now in ((words, old[words], new[words]) for words in old if words in new):
        if _OF_A_COPY.search(words) and now < was and proposals[-1].subject != "modes":
            continue
        low, high = sorted((was, now))
        is_clear = high > _CLEARLY * low + _SLIGHT
        if high > _UTTERLY * low + _NEGLIGIBLE or (is_clear and not is_explained):
            raise Unproved(
                f'what the script prints after "{words}" goes from {was:g} to {now:g}, '
                "and nothing shows that this is better"
            )


def _was_another_model(proposal: Proposal) -> bool:
    """Whether a file lacked a part of the model, or the loss got its form for inference."""
    if proposal.finding.rule == "logits-mixup":
        return proposal.has_changed(Facet.TRAINING_MODES)
    if proposal.finding.rule == "unsaved-state":
        return proposal.finding.details.state.provenance is Provenance.RANDOM
    return proposal.finding.rule in ("frozen-control-flow", "incomplete-config")


def has_improved(first: Attempt, last: Attempt) -> bool:
    """Whether a score or the last training loss is clearly better. Not every script prints that."""
    runs = (first.process, last.process)
    old, new = ([x for part in run.all(Losses) for x in part.values] for run in runs)
    fits_better = bool(old and new) and fmean(new[-_LAST:]) < fmean(old[-_LAST:]) / _CLEARLY
    return fits_better or scores.has_improved(first.ending.output, last.ending.output)


def _voids_the_results(proposal: Proposal) -> bool:
    """With wrong steps, a wrong loss or a NaN, the old results say nothing."""
    was_idle = not proposal.before.derived(facets).trained and proposal.has_changed(Facet.TRAINED)
    was_idle |= proposal.finding.rule == "gradients-unapplied"
    return (
        was_idle or any(map(proposal.has_changed, _OF_TRAINING)) or proposal.subject == "numerics"
    )


def _results(proposal: Proposal, output: str) -> dict[str, float]:
    """The last numbers that are no scores, by the words before them. Of several, the largest."""
    found = {}
    for line in map(str.lower, _own_lines(proposal, output)):
        sizes: dict[str, float] = {}
        start, is_score = 0, False
        for number in () if _OF_THE_RUN.search(line) else _NUMBER.finditer(line):
            if named := _WORD.findall(line[start : number.start()]):
                is_score = scores.names_a_score(named)
            words = " ".join(_WORD.findall(_NUMBER.sub("", line[: number.start()])))
            if not is_score:
                sizes[words] = max(sizes.get(words, 0), abs(float(number[0])))
            start = number.end()
        found.update(sizes)
    return found


def _own_lines(proposal: Proposal, output: str) -> Iterator[str]:
    """Those that begin with a word from one of the script's strings. Libraries print too."""
    constants = (node.value for source in proposal.sources for node in source.nodes(ast.Constant))
    known = {w for text in constants if isinstance(text, str) for w in _WORD.findall(text.lower())}
    for line in output.splitlines():
        words = set(_WORD.findall(line.lower())[:2]) - {"true", "false", "tensor", "grad"}
        is_quoted = line.startswith("    ")  # by a traceback
        if words and not is_quoted and words <= known:
            yield line.strip()
