"""One page that needs nothing else: the findings, the summary, the loss and the gradients."""

from __future__ import annotations

import math
from html import escape
from importlib import resources

from suture.core.finding import Finding, Location, Severity
from suture.core.phrases import count
from suture.engine.diagnosis import Diagnosis
from suture.evidence.loss_curves import curves, logged_as
from suture.evidence.process import Process
from suture.evidence.summary import main_process
from suture.probe.evidence.training import Backward, Losses
from suture.report import layer_rows as rows
from suture.report.loss_chart import chart
from suture.report.summary_lines import NOT_REACHED, summary_lines
from suture.report.text import MAX_LINE, caveats, notes, position, printable, split, verdict, where
from suture.source.files import Sources

# The page has no script and loads nothing, and the browser is told to hold it to that.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_CONTEXT = 2  # lines of source on each side of a finding
_MAX_CURVES = 6
_MAX_ROWS = 60  # more are folded away
_LONGEST_BAR = 70  # percent of the cell; the rest is for the number
_STATES = {rows.CUT: "no gradient", rows.IDLE: "not optimised", rows.FROZEN: "frozen"}


def render(diagnosis: Diagnosis, colour: bool) -> str:
    findings = diagnosis.findings
    worst = min((f.severity for f in findings), key=lambda s: s.rank, default=Severity.NOTE)
    summary = diagnosis.summary
    if worst is Severity.NOTE and summary and (summary.not_reached or summary.failures):
        worst = Severity.WARNING  # green would say that the save works
    body = [
        f'<header class="{"clean" if worst is Severity.NOTE else worst.value}">'
        f"<h1>suture</h1><p>{_text(verdict(diagnosis))}</p></header>",
        *(f'<p class="caveat">{_text(line)}</p>' for line in caveats(diagnosis, True)),
        *(_finding(index, f, diagnosis.sources) for index, f in enumerate(findings)),
        _summary(diagnosis),
    ]
    trained = [p for p in diagnosis.processes if any([p.all(Backward), p.all(Losses)])]
    if trained:
        process = main_process(trained)
        if len(trained) > 1:
            body.append(
                f"<p class=caveat>This is one of {len(trained)} processes that trained.</p>"
            )
        panels = _curves(process) + _layers(process, findings)
        body.append(f'<div class="run">{panels}</div>')
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    page = (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,">\n<title>suture: {_text(verdict(diagnosis))}</title>\n'
        f"<style>\n{style}</style>\n</head>\n<body>\n<main>\n"
    )
    page += "\n".join(filter(None, body)) + "\n</main>\n</body>\n</html>\n"
    return page.encode("ascii", "xmlcharrefreplace").decode()  # right in any stream's encoding


def _text(text: str) -> str:
    return escape(printable(text))


def _prose(text: str) -> str:
    """With what stands between backticks set as code."""
    parts = _text(text).split("`")
    if len(parts) % 2 == 0:
        return _text(text)
    return "".join(f"<code>{part}</code>" if n % 2 else part for n, part in enumerate(parts))


def _summary(diagnosis: Diagnosis) -> str:
    items, topic = [], ""
    for line in summary_lines(diagnosis):
        if line.topic != topic:
            items.append(f"<dt>{_text(line.topic)}</dt>")
        topic = line.topic
        tone = "error" if line.failed else "warning" if topic == NOT_REACHED else "plain"
        items.append(f'<dd class="{tone}">{_text(line.text)}</dd>')
    if not items:
        return ""
    return f'<section class="summary"><h2>Summary</h2><dl>{"".join(items)}</dl></section>'


def _finding(index: int, finding: Finding, sources: Sources) -> str:
    level = finding.severity.value
    items = "".join(f"<li>{_prose(note)}</li>" for note in notes(finding, sources))
    return (
        f'<article class="{level}" id="finding-{index + 1}">'
        f'<h2><span class="rule">{level}[{_text(finding.rule)}]</span> '
        f"{_prose(finding.message)}</h2>"
        f'<p class="place">{_text(where(finding, sources))}</p>'
        f"{_excerpt(finding, sources)}{f'<ul>{items}</ul>' if items else ''}</article>"
    )


def _excerpt(finding: Finding, sources: Sources) -> str:
    place = finding.location
    source = None if finding.whole_file else sources.text(place.file)
    if source is None or not source.line(place.line).strip():
        return ""
    cell = (source.cell_position(place.line) or (0, 0))[0]
    lines = []
    for number in range(max(1, place.line - _CONTEXT), place.line + _CONTEXT + 1):
        within, shown = source.cell_position(number) or (0, number)
        is_divider = cell and (source.cell_position(number + 1) or (0, 0))[0] != within
        if number > len(source.lines) or within != cell or is_divider:
            continue
        if number == place.line:
            before, marked, after = map(escape, split(source.line(number), place))
            label = f' <span class="label">{_prose(finding.label)}</span>' if finding.label else ""
            code = f"{before}<mark>{marked}</mark>{after}{label}"
        else:
            code = _text(source.line(number).rstrip().replace("\t", "    ")[:MAX_LINE])
        lines.append((shown, code, ' class="blamed"' if number == place.line else ""))
    while not lines[-1][1]:
        lines.pop()
    table = "".join(f"<tr{kind}><th>{n}</th><td>{code}</td></tr>" for n, code, kind in lines)
    return f'<div class="source"><table>{table}</table></div>'


def _curves(process: Process) -> str:
    series: dict[int, dict[int, float]] = {}
    places = {}
    repeated = {each.series for each in process.derived(curves) if logged_as(process, each)}
    for stretch in process.all(Losses):
        if stretch.series in repeated:
            continue
        series.setdefault(stretch.series, {}).update(
            zip(stretch.steps, stretch.values, strict=True)
        )
        places[stretch.series] = stretch.site
    longest = sorted(filter(series.get, series), key=lambda number: -max(series[number]))
    figures = []
    for number in sorted(longest[:_MAX_CURVES]):
        losses, site = series[number], places[number]
        at = f", at {position(Location(site.file, site.line), process.sources)}" if site else ""
        first, last = losses[min(losses)], losses[max(losses)]
        caption = f"From {first:.4g} to {last:.4g} in {count(max(losses), 'step')}{at}"
        figures.append(f"<figure>{chart(losses)}<figcaption>{_text(caption)}</figcaption></figure>")
    if len(longest) > _MAX_CURVES:
        figures.append(f'<p class="key">These are the longest of {len(longest)}.</p>')
    none = '<p class="key">No step was completed.</p>'
    return f'<section class="loss"><h2>Loss</h2>{"".join(figures) or none}</section>'


def _layers(process: Process, findings: list[Finding]) -> str:
    found = rows.layer_rows(process, findings)
    if not found:
        return ""
    sizes = [math.log10(row.size) for row in found if row.size and math.isfinite(row.size)]
    low, high = math.floor(min(sizes, default=0)) - 1, math.ceil(max(sizes, default=0))
    head = "<tr><th>Layer</th><th>Kind</th><th class=number>Parameters</th><th>Gradient</th></tr>"

    def table(part: list[rows.Row]) -> str:
        lines = "".join(_row(row, low, high) for row in part)
        return f'<div class="scroll"><table>{head}{lines}</table></div>'

    def folded(part: list[rows.Row], noun: str) -> str:
        if not part:
            return ""
        return f"<details><summary>{count(len(part), noun)}</summary>{table(part)}</details>"

    # A long model shows first the stretch in which its gradient ends.
    last = max(
        (n for n, row in enumerate(found) if row.findings or row.state == rows.CUT), default=0
    )
    start = max(0, min(last - _MAX_ROWS // 2, len(found) - _MAX_ROWS))
    before, shown, after = (
        found[:start],
        found[start : start + _MAX_ROWS],
        found[start + _MAX_ROWS :],
    )
    tables = folded(before, "earlier layer") + table(shown) + folded(after, "later layer")
    key = "In the order of their first call. "
    if sizes:
        key += "A bar is the gradient's largest L2 norm in the watched steps, on a log scale."
    if any(row.state == rows.TRAINS and row.size is None for row in found):
        key += " Inside a traced graph, suture sees whether a gradient arrives, but not its size."
    return f'<section class="layers"><h2>Layers</h2>{tables}<p class="key">{key}</p></section>'


def _row(row: rows.Row, low: float, high: float) -> str:
    state, cell = row.state, _STATES.get(row.state, "")
    if row.size is not None and not math.isfinite(row.size):
        state, cell = rows.CUT, str(row.size)
    elif row.size and state == rows.CUT:
        cell = "none from the data"
    elif state == rows.TRAINS and row.size:
        share = _LONGEST_BAR * (math.log10(row.size) - low) / (high - low)
        cell = f'<span class="bar" style="width:{share:.0f}%"></span>{row.size:.2g}'
    elif state == rows.TRAINS:
        cell = '<span class="bar unmeasured"></span>' + (
            "arrives" if row.size is None else "0 so far"
        )
    if row.findings:
        cell = f'<a href="#finding-{row.findings[0] + 1}">{cell}</a>'
    return (
        f'<tr class="{state}"><td>{_text(row.name)}</td><td>{_text(row.kind)}</td>'
        f'<td class="number">{f"{row.values:,}" if row.values else ""}</td><td>{cell}</td></tr>'
    )
