"""The scores that a script prints must not get clearly worse with a repair.

They are the author's own test of the program, and see what suture does not: a model that is loaded,
adapted or served by code of its own.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from suture.core.facets import Facet
from suture.fix.proposal import Proposal
from suture.proofs.trial import Unproved

_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+|\d+(?=%)|nan\b|inf\b)")
_COUNTED = re.compile(r"(\d+) ?(?:of|/) ?([1-9]\d*) (?:right|correct)")
_NAN = re.compile(r"(?<![\w.])nan\b")
_WORD = re.compile(r"[a-z][a-z\d]*")
_LOSSES = {"loss", "nll", "perplexity", "ppl"}
_ERRORS = {"error", "err", "mse", "rmse", "mae", "mape", "mistakes"}
_SUCCESSES = {"accuracy", "acc", "f1", "auc", "iou", "dice", "precision", "recall", "agreement"}
_SUCCESSES |= {"reward", "r2", "correlation"}
# Right trainings differ too. An error may grow by this factor, and a success fall to this share.
_GROWTH, _FALL = 2.0, 0.85
_GROWTH_WITH_OTHER_VALUES = 3.0  # of a loss, which dropout raises
_GAP, _LOW = 10.0, 0.7  # between two errors of one run, and between two successes
_OF_ANOTHER_MODEL = re.compile(r"base|before|chance|untrained|random|naive|initial|epoch|step")
_BETTER = 0.95
_GROWTH_WITH_OTHER_STEPS = 8.0  # of a loss: a right training may be slower, or have more noise
_NEGLIGIBLE = 0.01
# Two whole runs differ less by chance than two that were cut after a few steps.
_GROWTH_IN_FULL, _FALL_IN_FULL = 1.15, 0.98
# The share of a loss's fall that an edit may give up. Dropout raises only a training loss.
_LOST_IF_HELD_OUT, _LOST_IN_TRAINING = 0.05, 0.5
_HELD_OUT = re.compile(r"\b(val|valid\w*|test|eval\w*|held|holdout|dev)\b")
_OF_THE_STEPS = (Facet.STALE, Facet.ACCUMULATION, Facet.RATE, Facet.TRAINING_MODES)


def has_scores(output: str) -> bool:
    return bool(_scores(output))


def held_out_scores(output: str, with_bare_losses: bool) -> list[list[float]]:
    found = _scores(output).items()
    return [values for key, values in found if _is_held_out(*key, with_bare_losses)]


def _is_held_out(words: str, name: str, with_bare_losses: bool = False) -> bool:
    """A bare "accuracy" or "error" is taken for a test's. A bare "loss" is usually training's."""
    is_bare = "train" not in words and (with_bare_losses or name not in _LOSSES)
    return is_bare or bool(_HELD_OUT.search(words))


def growth_of_loss(proposal: Proposal) -> float:
    """By what factor a right repair may raise the loss. Another loss cannot be compared."""
    # A value that a graph had frozen, such as the weight of a term, starts to move.
    is_other_loss = proposal.subject in ("losses", "graphs") or proposal.has_changed(Facet.LOSS)
    if is_other_loss:
        return math.inf
    if any(map(proposal.has_changed, _OF_THE_STEPS)):
        return _GROWTH_WITH_OTHER_STEPS
    return _GROWTH_WITH_OTHER_VALUES if proposal.changes_values else _GROWTH


def check_finite(before: str, after: str) -> None:
    """This much can be asked even where the script crashed before it printed its results."""
    if _NAN.search(after) and not _NAN.search(before):
        raise Unproved("the script then prints a NaN")


def worse(
    before: str,
    after: str,
    loss_growth: float = _GROWTH,
    is_whole: bool = False,
    first_loss: float = math.inf,
) -> str:
    """The first score whose last value is clearly worse in the second output, as a phrase, or "".

    Two whole runs are held more closely, and so is a loss whose first value is known.
    """
    for words, name, was, now in _last_values(before, after):
        if name in _SUCCESSES:
            fall = _FALL_IN_FULL if is_whole else _FALL
            is_worse = was > 0 and not now >= fall * was - _NEGLIGIBLE
        else:
            growth = loss_growth if name in _LOSSES else _GROWTH
            limit, close = growth * (was + _NEGLIGIBLE), _GROWTH_IN_FULL * was + _NEGLIGIBLE
            if name in _LOSSES:
                share = _LOST_IF_HELD_OUT if _HELD_OUT.search(words) else _LOST_IN_TRAINING
                close = max(close, was + share * (first_loss - was))
            is_comparable = was >= 0 and growth < math.inf
            is_worse = is_comparable and not now <= (min(limit, close) if is_whole else limit)
        if is_worse:
            return f"the {name} that the script prints goes from {was:g} to {now:g}"
    return ""


def _last_values(before: str, after: str) -> Iterator[tuple[str, str, float, float]]:
    """For each score that both print: the words before it, its name, and its two values."""
    old, new = _scores(before), _scores(after)
    return ((*key, old[key][-1], new[key][-1]) for key in old if key in new)


def has_improved(before: str, after: str, held_out: bool = False) -> bool:
    """Whether any score is clearly better."""
    ordered = (
        (was, now) if name in _SUCCESSES else (now, was)
        for words, name, was, now in _last_values(before, after)
        if not held_out or _is_held_out(words, name)
    )
    return any(math.isfinite(low) and not low >= _BETTER * high for low, high in ordered)


def has_collapsed(before: str, after: str) -> bool:
    return any(
        now < was / 2 if name in _SUCCESSES else now > _GAP * (abs(was) + _NEGLIGIBLE)
        for _, name, was, now in _last_values(before, after)
    )


def gap(output: str) -> str:
    """Two scores of one kind of which the later is far worse, as a phrase. Else ""."""
    found = _scores(output)
    last = [(key, x[-1]) for key, x in found.items() if not _OF_ANOTHER_MODEL.search(key[0])]
    for ((_, name), first), ((words, other), second) in itertools.combinations(last, 2):
        if name != other or name in _LOSSES or first < 0:
            continue
        if second < _LOW * first if name in _SUCCESSES else second > _GAP * (first + _NEGLIGIBLE):
            return f'one {name} of {first:g}, and "{words}" of {second:g}'
    return ""


def names_a_score(words: Iterable[str]) -> bool:
    return not (_LOSSES | _ERRORS | _SUCCESSES).isdisjoint(words)


def _scores(output: str) -> dict[tuple[str, str], list[float]]:
    """By the words before each on its line, and the one of them that names the score."""
    found = defaultdict(list)
    for line in _COUNTED.sub(_as_accuracy, output.lower()).splitlines():
        start = 0
        for number in _NUMBER.finditer(line):
            words = _WORD.findall(line[start : number.start()])
            names = [word for word in words if word in _LOSSES | _ERRORS | _SUCCESSES]
            if names:
                context = " ".join(_WORD.findall(_NUMBER.sub("", line[: number.start()])))
                found[context, names[-1]].append(float(number[0]))
            start = number.end()
    return found


def _as_accuracy(counted: re.Match[str]) -> str:
    return f"accuracy {int(counted[1]) / int(counted[2]):.4f}"
