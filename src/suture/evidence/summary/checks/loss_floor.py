"""Whether each loss has a floor. This joins the line of the loss."""

from __future__ import annotations

from collections.abc import Iterator

from suture.core.finding import Location
from suture.evidence.loss_curves import Curve, curves, logged_as
from suture.evidence.loss_signs import falling_term
from suture.evidence.process import Process
from suture.evidence.summary.types import Check, line_of


def checks(process: Process) -> Iterator[Check]:
    if any((peer.rank or 0) < (process.rank or 0) and peer.layers for peer in process.peers):
        return  # the summary is that of the lowest rank
    by_line: dict[Location | None, list[Curve]] = {}
    for curve in process.derived(curves):
        if curve.site is not None and curve.finite_values:
            shown = logged_as(process, curve) or curve
            by_line.setdefault(line_of(shown.site), []).append(curve)
    for line, found in by_line.items():
        if any(falling_term(process, curve) for curve in found):
            yield Check("loss", "has no floor", False, line)
        elif any(min(curve.finite_values) < 0 for curve in found):
            yield Check(
                "loss", "whether the loss has a floor; it may be meant to be negative", None, line
            )
        else:
            yield Check("loss", "not seen below zero", True, line)
