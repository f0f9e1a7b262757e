"""The report of `suture prove`: what an edit changed about a run."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import click

from suture.core.finding import Finding, Severity
from suture.core.phrases import count, listing
from suture.engine.diagnosis import Diagnosis
from suture.fix.review import Review
from suture.report import json_report, terminal
from suture.report.text import printable, shown_path, where
from suture.source.files import Sources


def for_people(review: Review) -> str:
    """With colours."""
    old, now = review.before.diagnosis.sources, review.after.diagnosis.sources
    sections = {
        f"Gone since {review.base.name}": _lines(review.gone, old),
        "Suppressed by a comment, and not shown to be gone": _lines(review.suppressed, old),
        "Still there": _lines(review.kept, now),
        "Differences between the runs": [difference.text for difference in review.differences],
        "Not checked": review.unchecked,
        "Not compared": review.not_compared,
    }
    blocks = [
        "\n".join([_heading(title), *(f"  {printable(line)}" for line in lines)])
        for title, lines in sections.items()
        if lines
    ]
    if review.new:
        new = "\n\n".join(terminal.block(finding, now) for finding in review.new)
        blocks.append(f"{_heading('New')}\n{new}")
    summary = terminal.summary(review.after.diagnosis)
    verdict = click.style(f"suture: {printable(_verdict(review))}", bold=True)
    blocks.append("\n".join([*([_heading("The run now"), *summary] if summary else []), verdict]))
    return "\n\n".join(blocks) + "\n"


def _heading(title: str) -> str:
    return click.style(f"{printable(title)}:", bold=True)


def _lines(findings: Sequence[Finding], sources: Sources) -> list[str]:
    return [f"{where(f, sources)}: {f.severity.value}[{f.rule}] {f.message}" for f in findings]


def _counts(findings: Sequence[Finding]) -> str:
    numbers = {s.value: sum(f.severity is s for f in findings) for s in Severity}
    del numbers[Severity.NOTE.value]
    return listing([count(number, name) for name, number in numbers.items() if number])


def _verdict(review: Review) -> str:
    parts = []
    if review.setback:
        parts.append(f"the script gets less far: {review.setback}")
    if review.new_alarms:
        parts.append(f"the edit brings {_counts(review.new)}")
    if not parts:
        is_whole = not review.unchecked
        parts.append("no new errors or warnings" if is_whole else "the edit could not be judged")
    for findings, state in ((review.gone, "gone"), (review.kept, "still there")):
        if _counts(findings):
            parts.append(f"{_counts(findings)} {state}")
    if review.differences:
        parts.append(f"{count(len(review.differences), 'difference')} to read")
    elif review.exit_status == 0:
        steps = "the rehearsed steps" if review.after.shortened else "what was compared"
        parts.append(f"no difference seen in {steps}")
    return "; ".join(parts)


def for_programs(review: Review) -> str:
    before, after = review.before.diagnosis, review.after.diagnosis
    base = review.base
    report = {
        "version": json_report.VERSION,
        "base": base.commit,
        "changed": sorted(map(shown_path, [*base.files, *base.added, *base.links])),
        "passed": review.exit_status == 0,
        "gone": _entries(review.gone, before),
        "suppressed": _entries(review.suppressed, before),
        "new": _entries(review.new, after),
        "kept": _entries(review.kept, after),
        "less_far": review.setback or None,
        "unchecked": review.unchecked,
        "not_compared": review.not_compared,
        "differences": [
            {"facet": d.facet.value, "text": d.text, "weights": d.weights, "layers": d.layers}
            for d in review.differences
        ],
        "before": json.loads(json_report.render(before, colour=False)),
        "after": json.loads(json_report.render(after, colour=False)),
    }
    return json.dumps(report, indent=2) + "\n"


def _entries(findings: Sequence[Finding], diagnosis: Diagnosis) -> list[dict[str, Any]]:
    return [json_report.finding_entry(finding, diagnosis.sources) for finding in findings]
