"""The summary of a run in words: a heading and a text for each line."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from suture.core.finding import Location
from suture.core.phrases import count, listing
from suture.engine.diagnosis import Diagnosis
from suture.evidence.summary import types
from suture.evidence.summary.types import Summary
from suture.report.text import position, printable, shown_path

NOT_REACHED, NOT_CHECKED = "not reached", "not checked"
_TOPICS = ("trained", "loss", "data", "evaluated", "loaded", "saved", "exported")
_FAILED = ": failed"
_MAX_LINES = 4  # under one heading; the JSON has the rest
_MAX_UNCHECKED_LINES = 12
_MAX_RATES = 4  # of one optimiser

At = Callable[[Location | None], str]


@dataclass(frozen=True)
class Line:
    """`failed` marks a line that tells of an exception, or of a check that did not hold."""

    topic: str
    text: str
    location: Location | None = None
    failed: bool = False
    path: str = ""  # of the file that it says was saved


def summary_lines(diagnosis: Diagnosis) -> list[Line]:
    """Lines with the same heading come together. The texts are printable."""
    summary = diagnosis.summary
    if summary is None:
        return []

    def place(location: Location) -> str:
        return position(location, diagnosis.sources)

    def at(location: Location | None) -> str:
        return f" ({place(location)})" if location else ""

    lines = [
        *(_training(each, summary, at) for each in summary.trained),
        *(_loss(each, at) for each in summary.losses),
        *_data(summary, at),
        *(_evaluation(each, summary, at) for each in summary.evaluated),
        *(_load(each, at) for each in summary.loaded),
        *(_save(each, at) for each in summary.saved),
        *(_export(each, at) for each in summary.exported),
    ]
    lines += _absences(summary, lines)
    by_topic: dict[str, list[Line]] = {topic: [] for topic in _TOPICS}
    for line in _with_checks(lines, summary.checks, at):
        by_topic.setdefault(line.topic, []).append(line)
    by_topic[NOT_REACHED] = [
        Line(NOT_REACHED, each.call + at(each.location)) for each in summary.not_reached
    ]
    shown = [line for part in by_topic.values() for line in _first(part, _MAX_LINES)]
    unchecked = [Line(NOT_CHECKED, text) for text in _not_checked(summary, place) + diagnosis.gaps]
    shown += _first(unchecked, _MAX_UNCHECKED_LINES)
    return [replace(line, text=printable(line.text)) for line in shown]


def _first(lines: list[Line], most: int) -> list[Line]:
    """What failed is kept before anything else."""
    if len(lines) <= most:
        return lines
    kept = sorted(lines, key=lambda line: not line.failed)[: most - 1]
    return [*kept, Line(lines[0].topic, f"and {len(lines) - len(kept)} more")]


def _absences(summary: Summary, lines: list[Line]) -> list[Line]:
    """A reader may count on these, so their absence is said."""
    if not summary.trained:
        return [Line("trained", "no step was seen")]
    topics = {line.topic for line in lines}
    return [] if "evaluated" in topics else [Line("evaluated", "no evaluation was seen")]


def _with_checks(lines: list[Line], checks: Sequence[types.Check], at: At) -> list[Line]:
    lines = list(lines)
    for check in checks:
        if check.held is None:
            continue
        about = [
            index
            for index, line in enumerate(lines)
            if (line.topic, line.location) == (check.topic, check.location)
        ]
        about.sort(key=lambda index: lines[index].text.endswith(_FAILED))
        if about:
            index = next((each for each in about if lines[each].path == check.path), about[0])
            line = lines[index]
            failed = line.failed or not check.held
            lines[index] = replace(line, text=f"{line.text}; {check.text}", failed=failed)
        else:
            text = check.text + at(check.location)
            lines.append(Line(check.topic, text, check.location, not check.held))
    return lines


def _not_checked(summary: Summary, place: Callable[[Location], str]) -> list[str]:
    places: dict[str, list[str]] = defaultdict(list)
    for check in summary.checks:
        if check.held is None:
            places[check.text] += [place(check.location)] if check.location else []
    found = []
    for text, named in places.items():
        subject, separator, advice = text.partition("; ")
        where = f" ({listing(list(dict.fromkeys(named)), 3)})" if named else ""
        found.append(subject + where + separator + advice)
    return found


def _training(training: types.Training, summary: Summary, at: At) -> Line:
    if not training.optimiser:
        weights = f" for {count(training.weights, 'weight')}" if training.weights else ""
        text = f"gradients{weights}{at(training.location)}; no optimiser step was seen"
        return Line("trained", text, training.location)
    text = f"by {training.optimiser}{at(training.location)}"
    if training.weights is not None and training.model_weights is not None:
        frozen = f" ({training.frozen:,} frozen)" if training.frozen else ""
        text = f"{training.weights:,} of {count(training.model_weights, 'weight')}{frozen}, {text}"
    if training.steps is not None:
        text += f": {_at_least(summary)}{count(training.steps, 'step')}"
        if (training.batches_per_step or 1) > 1:
            text += f" of {training.batches_per_step} batches each"
        elif not training.batches_per_step and (training.batches or 0) > training.steps:
            text += f" in {training.batches:,} batches"
        if training.optimisers > 1:
            text += f", over {training.optimisers:,} optimisers"
    if training.clipped:
        text += ", clipped"
    if training.rate is not None:
        text += f"; {_rates(training.group_rates or [training.rate])}"
    if summary.training_processes > 1:
        which = "one" if summary.rank is None else f"rank {summary.rank}"
        text += f"; in {which} of {count(summary.training_processes, 'process')}"
    return Line("trained", text, training.location)


def _at_least(summary: Summary) -> str:
    return "" if summary.ended else "at least "


def _rates(rates: Sequence[types.Rate]) -> str:
    """Groups of weights with the same course, as with and without decay, are named once."""
    courses, last_step = list(dict.fromkeys(map(_course, rates))), rates[0].last_step
    if len(courses) > _MAX_RATES:
        lowest, *_, highest = sorted(rates, key=lambda rate: rate.peak)
        text = (
            f"rates of {len(rates):,} groups, lowest {_course(lowest)}, highest {_course(highest)}"
        )
    elif len(courses) > 1:
        text = f"rates by group {listing(courses, _MAX_RATES)}"
    else:
        text = f"rate {courses[0]}"
    if last_step == 1:
        return f"first {text}"
    return text + (f" by step {last_step:,}" if last_step else "")


def _course(rate: types.Rate) -> str:
    first, peak, last = map(_number, (rate.first, rate.peak, rate.last))
    if peak in (first, last):
        return first if first == last else f"{first} -> {last}"
    return f"{first} -> {peak} -> {last}"


def _number(value: float) -> str:
    """Three digits, with an exponent as short as people write it: "3e-4"."""
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    if 1e-3 <= abs(value) < 1e6:
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    digits, exponent = f"{value:.2e}".split("e")
    return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"


def _loss(loss: types.Loss, at: At) -> Line:
    course = _number(loss.first) + (f" -> {_number(loss.last)}" if loss.batches > 1 else "")
    text = course + (", after scaling" if loss.scaled else "") + at(loss.location)
    if loss.first_non_finite is not None:
        text += f"; first not finite at batch {loss.first_non_finite:,}"
    return Line("loss", text, loss.location, not math.isfinite(loss.last))


def _data(summary: Summary, at: At) -> list[Line]:
    lines = []
    for stream in summary.data:
        parts = [] if stream.rows is None else [count(stream.rows, "row")]
        parts += [] if stream.batch_size is None else [f"batches of {stream.batch_size:,}"]
        lines.append(Line("data", " in ".join(parts) + at(stream.location), stream.location))
    if summary.batch:
        inputs = listing([f"{each.dtype} {each.shape}".strip() for each in summary.batch])
        lines.insert(0, Line("data", f"model inputs: {inputs}"))
    return lines


def _evaluation(evaluation: types.Evaluation, summary: Summary, at: At) -> Line:
    times = "once" if evaluation.times == 1 else count(evaluation.times, "time")
    mode = "training" if evaluation.training_mode else "eval"
    text = f"{evaluation.model} {_at_least(summary)}{times}{at(evaluation.location)}"
    text += f", in {mode} mode" + (", with gradients on" if evaluation.with_gradients else "")
    return Line("evaluated", text, evaluation.location)


def _save(save: types.Save, at: At) -> Line:
    text = (shown_path(save.path) or "a checkpoint") + at(save.location)
    if save.failed:
        return Line("saved", text + _FAILED, save.location, failed=True)
    contents = [*save.models, *(["optimiser"] if save.with_optimiser else [])]
    text += f": {listing(contents)}" if contents else ""
    return Line("saved", text, save.location, path=save.path)


def _load(load: types.Load, at: At) -> Line:
    text = shown_path(load.path) or "weights"
    text += (f" into {load.model}" if load.model else "") + at(load.location)
    if load.failed:
        text += _FAILED
    elif load.missing:
        text += f": {count(load.missing, 'weight')} got no value"
    return Line("loaded", text, load.location, load.failed)


def _export(export: types.Export, at: At) -> Line:
    text = f"{export.model} to {export.format}" + (
        f", {shown_path(export.path)}" if export.path else ""
    )
    text += at(export.location) + (_FAILED if export.failed else "")
    return Line("exported", text, export.location, export.failed)
