"""Runs the drafts of one search. It keeps each result, and sets the limits of time and number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from suture.fix.drafts import Draft
from suture.fix.verdicts import State
from suture.runner.plain_run import PlainRun
from suture.runner.trials import Attempt, SkipsReload, Trials

MAX_TRIALS = 40
# How much longer than a rehearsal the run under plain Python may take. It is there for failures
# that the probe hides, which come early. The run without cuts looks for those that come late.
_PLAIN_SECONDS = 10
# A rehearsal that is not cut spares the run without cuts.
_SETTINGS: dict[str, Any] = {"predict": True, "finish_short_loops": True}


class OutOfTrials(Exception):
    pass


class DraftRuns:
    """`full_run` is how many seconds more than a rehearsal a run without cuts may take.

    `announce` is told what each new run is for.
    """

    def __init__(self, trials: Trials, full_run: float, announce: Callable[[str], None]) -> None:
        self._trials, self.full_run, self._tell = trials, full_run, announce
        self.count = 0
        self._states: dict[tuple[object, bool], State] = {}
        self._plain_runs: dict[object, PlainRun] = {}

    def trial(
        self, draft: Draft, rehearse: bool, what: str, skips_reload: SkipsReload | None = None
    ) -> State:
        key = (draft.key, rehearse)
        known = self._states.get(key)
        if known is None or (known.attempt.skipped_reload and skips_reload is None):
            if known is None and len(self._states) >= MAX_TRIALS:
                raise OutOfTrials
            self._announce(what)
            attempt = self._trials.attempt(
                draft.sources,
                draft.files,
                None if rehearse else self._longest_rehearsal() + self.full_run,
                rehearse=rehearse,
                skips_reload=skips_reload,
                **_SETTINGS,
            )
            self._states[key] = State(draft, attempt, rehearse)
        return self._states[key]

    def with_reload(self, state: State) -> State:
        """The same trial, made again if it did without the check of a reload."""
        if not state.attempt.skipped_reload:
            return state
        what = "checking that what the script saves can be loaded again"
        return self.trial(state.draft, state.is_rehearsal, what)

    def for_scores(self, draft: Draft) -> State:
        """A run without cuts of a draft that still has a fault."""
        what = "running the script as it was without cuts, for its scores"
        return self.trial(draft, False, what, lambda diagnosis: True)

    def repeated_cold(self, state: State, what: str) -> Attempt:
        """A rehearsal of a draft that has had a trial, in a new interpreter."""
        self._announce(what)
        return self._trials.attempt(state.draft.sources, state.draft.files, cold=True, **_SETTINGS)

    def expect_plain_run(self, draft: Draft) -> None:
        if draft.key not in self._plain_runs:
            self._trials.expect_plain_run(draft.files, self._longest_rehearsal() + _PLAIN_SECONDS)

    def plain_run(self, draft: Draft) -> PlainRun:
        if draft.key not in self._plain_runs:
            self._announce("running the edited script under plain Python")
            limit = self._longest_rehearsal() + _PLAIN_SECONDS
            self._plain_runs[draft.key] = self._trials.run_plainly(draft.files, limit)
        return self._plain_runs[draft.key]

    def _announce(self, what: str) -> None:
        self.count += 1
        self._tell(what)

    def _longest_rehearsal(self) -> float:
        rehearsals = (state for state in self._states.values() if state.is_rehearsal)
        return max(state.attempt.ending.seconds for state in rehearsals)
