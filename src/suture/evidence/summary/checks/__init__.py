"""What was checked in a run and what was not. Each module here has `checks(process)`."""

from __future__ import annotations

from collections.abc import Sequence

from suture.evidence.process import Process
from suture.evidence.summary.types import Check
from suture.probe.packages import modules_of


def of_run(processes: Sequence[Process]) -> tuple[Check, ...]:
    """What any process measured at a place is not listed as unchecked for another."""
    # Imported only now, since a check may use analyses that themselves read the summary.
    modules = modules_of(__name__)
    by_module = ([check for each in processes for check in m.checks(each)] for m in modules)
    return tuple(dict.fromkeys(check for found in by_module for check in _merged(found)))


def _merged(found: list[Check]) -> tuple[Check, ...]:
    """These are one module's. Another's on the same line answer another question."""
    measured = {(x.topic, x.location, x.path) for x in found if x.held is not None}
    return tuple(
        check
        for check in dict.fromkeys(found)
        if check.held is not None or (check.topic, check.location, check.path) not in measured
    )
