"""The loop of `suture fix`: find, try the candidates, keep one, go on to the fault behind it.

Faults hide behind one another, so an edit is at first only provisional. When no finding with a
candidate is left, the whole set is proved. If that fails, the search backs up to the next one.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from suture.core.edit import Repair
from suture.core.facets import Permit
from suture.core.finding import Finding, Severity
from suture.edits.editing import Uneditable
from suture.engine.diagnosis import Diagnosis
from suture.evidence.facets import Comparison, Facet, compare
from suture.evidence.process import Process
from suture.fix import (
    choices,
    doubts,
    gains,
    printed,
    reload_checks,
    same_losses,
    shapes,
    side_effects,
    verdicts,
    whole_runs,
)
from suture.fix.draft_runs import MAX_TRIALS, DraftRuns, OutOfTrials
from suture.fix.drafts import Draft
from suture.fix.outcome import Outcome, Step
from suture.fix.proposal import Proposal
from suture.fix.symptom_hiding import hidden_by
from suture.fix.verdicts import State
from suture.proofs.trial import Trial, Unproved
from suture.rules.registry import all_rules
from suture.rules.rule import Rule
from suture.runner.trials import Trials

T = TypeVar("T")

_MAX_CANDIDATES = 6  # for one finding, since each costs a run of the script
_TWO_REPAIRS = "more than one repair fits, and the script crashed too early to show which is meant"


@dataclass(frozen=True)
class _ProvisionalStep:
    """A provisional step, with the state in which its finding was made."""

    step: Step
    before: State
    after: State
    comparison: Comparison


class Search:
    """`full_run` is how many seconds more than a rehearsal a run without cuts may take."""

    def __init__(self, trials: Trials, full_run: float, announce: Callable[[str], None]) -> None:
        self._runs = DraftRuns(trials, full_run, announce)
        self._rejected: list[Step] = []
        self._suggested: list[Step] = []
        self._uncovered: list[Finding] = []  # by the suggested steps
        self._undecided: list[Repair] = []
        self._faults: list[str] = []
        self._empty = Draft()
        self._plain_verdicts: dict[object, str] = {}
        self._refuted: dict[object, Unproved] = {}  # drafts, by what they print

    def run(self) -> Outcome:
        what = "rehearsing the script as it is"
        first = self._runs.trial(self._empty, True, what, reload_checks.will_be_edited_again)
        found = None
        try:
            found = self._extend(first, [])
        except OutOfTrials:
            first = self._runs.with_reload(first)
            first.attempt.diagnosis.remarks.append(f"No proof was found in {MAX_TRIALS} trials.")
        steps, last = found or ([], self._runs.with_reload(first))
        diagnosis = last.attempt.diagnosis
        diagnosis.faults += self._faults
        suggested = self._suggested if len(self._suggested) > len(steps) else []
        return Outcome(
            last.draft,
            diagnosis,
            steps,
            suggested,
            self._rejected,
            uncovered=self._uncovered if suggested else [],
            trials=self._runs.count,
            failed=bool(last.attempt.run.status) and not last.attempt.run.incomplete,
            incomplete=last.attempt.run.incomplete,
            plain_run=self._plain_verdicts[last.draft.key] if steps else "",
        )

    def _extend(
        self, state: State, chain: list[_ProvisionalStep]
    ) -> tuple[list[Step], State] | None:
        """The longest proved continuation of a chain that is found first, or None."""
        for finding in state.attempt.alarms:
            repairs = self._candidates(finding, state)
            try_out = functools.partial(self._provisional, finding, state=state, chain=chain)
            for link in filter(None, map(try_out, repairs)):
                found = self._extend(link.after, [*chain, link])
                if not found and link.step.repair in self._undecided:
                    break
                if not found:
                    continue
                others = filter(None, (try_out(each) for each in repairs if not each.is_fallback))
                rival = self._rival(link, others, chain) if _is_blind(link) else ""
                if not rival:
                    return found
                self._reject(link.step, f"{_TWO_REPAIRS}. The other is to {rival}")
                break
        known, state = state.keys, self._runs.with_reload(state)
        if state.keys - known:
            return self._extend(state, chain)
        full = self._run_without_cuts(state, chain)
        if full.keys - state.keys:
            # Some faults show only when the script has time to go wrong.
            return self._extend(full, chain)
        if not chain:
            return [], state
        try:
            return self._prove(chain, state, full), state
        except Unproved as reason:
            if len(chain) > len(self._suggested):
                verdict = str(reason)
                self._suggested = [dataclasses.replace(x.step, verdict=verdict) for x in chain]
                known = chain[0].before.keys
                self._uncovered = [f for f in state.attempt.alarms if state.key(f) not in known]
            return None

    def _rival(
        self,
        link: _ProvisionalStep,
        others: Iterator[_ProvisionalStep],
        chain: list[_ProvisionalStep],
    ) -> str:
        """Describes another repair that can be proved too and has other results, if any."""
        own = link.after.attempt.process
        kept = [*self._rejected], self._suggested, self._uncovered
        rival = ""
        for other in others:
            difference = choices.other_model(own, other.after.attempt.process)
            if not difference:
                difference = choices.other_first_loss(own, other.after.attempt.process)
                if difference and self._starts_by_chance(link.after):
                    continue
            is_proved = difference and self._extend(other.after, [*chain, other])
            if is_proved or (difference and other.step.repair in self._undecided):
                rival = f"{_described(other.step)}, with which {difference}"
                break
        # The report has no use for what failed along the way.
        self._rejected, self._suggested, self._uncovered = kept
        return rival

    def _starts_by_chance(self, state: State) -> bool:
        """Whether its first loss differs from run to run, as with a generator that has no seed."""
        again = self._runs.repeated_cold(state, "checking that the script repeats")
        return bool(choices.other_first_loss(state.attempt.process, again.process))

    def _run_without_cuts(self, state: State, chain: list[_ProvisionalStep]) -> State:
        attempt = state.attempt
        if not (attempt.shortened and self._runs.full_run) or attempt.ending.timed_out:
            return state
        if attempt.run.status:
            return state  # it would only fail in the same way, later
        if chain:
            self._runs.expect_plain_run(state.draft)
        skips_reload = None
        if not reload_checks.is_about_saving(link.step.finding for link in chain):
            skips_reload = functools.partial(reload_checks.was_checked_in, attempt.diagnosis)
        return self._runs.trial(state.draft, False, "running the script without cuts", skips_reload)

    def _candidates(self, finding: Finding, state: State) -> Iterator[Repair]:
        rule: Rule[Any] = all_rules()[finding.rule]
        if rule.repairs is None or rule.proof is None:
            return
        try:
            repairs = rule.repairs(finding, state.attempt.process)
            yield from itertools.islice(repairs, _MAX_CANDIDATES)
        except Uneditable:
            return
        except Exception as error:  # one rule's bug must not cost the user the other repairs
            self._fault(f"the repairs of {rule.name}", error)

    def _provisional(
        self, finding: Finding, repair: Repair, state: State, chain: list[_ProvisionalStep]
    ) -> _ProvisionalStep | None:
        try:
            draft = state.draft.edited(repair.edits)
        except Uneditable:
            return None
        step = Step(finding, repair, state.draft, draft)
        changes = draft.since(state.draft).values()
        if all(change.old.text == change.new.text for change in changes):
            return None
        try:
            hiding = hidden_by(changes)
            if hiding:
                raise Unproved(f"it only hides the symptom: {hiding}")
            if state.attempt.finished and len(state.attempt.alarms) == 1:
                self._runs.expect_plain_run(draft)  # this is probably the last edit
                if link := self._link_without_cuts(step, state, chain):
                    return link
            return self._link(step, state, self._trial_after(step, state.is_rehearsal))
        except Unproved as reason:
            self._reject(step, str(reason))
            return None

    def _trial_after(self, step: Step, rehearse: bool) -> State:
        skips_reload = None
        if not reload_checks.is_about_saving([step.finding]):
            skips_reload = functools.partial(self._before_reload, step.after)
        what = f"trying{'' if rehearse else ' without cuts'}: {step.repair.summary}"
        return self._runs.trial(step.after, rehearse, what, skips_reload)

    def _link(self, step: Step, before: State, after: State) -> _ProvisionalStep:
        """Raises Unproved if the two trials speak against the step."""
        verdicts.check_provisional(step.finding, before, after)
        comparison = self._compare(compare, before, after)
        side_effects.check_permitted(comparison, step.finding, _permits(step))
        step = dataclasses.replace(step, differences=tuple(d.text for d in comparison.differences))
        return _ProvisionalStep(step, before, after, comparison)

    def _link_without_cuts(
        self, step: Step, state: State, chain: list[_ProvisionalStep]
    ) -> _ProvisionalStep | None:
        """The step between two whole runs. None leaves it to a rehearsal."""
        is_first_to_end = not any(link.before.attempt.finished for link in chain)
        if not (is_first_to_end and whole_runs.may_replace_rehearsal(step.finding, state)):
            return None
        if not self._runs.full_run:
            return None
        after = self._trial_after(step, rehearse=False)
        if after.attempt.alarms or not after.attempt.finished:
            return None
        before = self._runs.for_scores(state.draft)
        if before.keys != state.keys or not before.attempt.finished:
            return None
        # A finding's details refer to the records of its own run.
        step = dataclasses.replace(step, finding=before.attempt.alarms[0])
        try:
            return self._link(step, before, after)
        except Unproved:
            return None

    def _before_reload(self, draft: Draft, diagnosis: Diagnosis) -> bool:
        """Whether to skip it. A draft with no fault left has its plain run beside that check."""
        if not any(finding.severity is not Severity.NOTE for finding in diagnosis.findings):
            self._runs.expect_plain_run(draft)
        return reload_checks.will_be_edited_again(diagnosis)

    def _compare(self, how: Callable[[Process, Process], T], before: State, after: State) -> T:
        try:
            return how(before.attempt.process, after.attempt.process)
        except Unproved:
            raise
        except Exception as error:
            self._fault("the comparison of two runs", error)
            raise Unproved("the runs before and after it could not be compared") from None

    def _reject(self, step: Step, reason: str) -> None:
        if all((s.repair, s.finding) != (step.repair, step.finding) for s in self._rejected):
            self._rejected.append(dataclasses.replace(step, verdict=reason))

    def _prove(self, chain: list[_ProvisionalStep], state: State, full: State) -> list[Step]:
        """Each step with its proof. A full run that ended is better evidence than a rehearsal."""
        repaired = [link.step.finding for link in chain]
        gone = {link.before.key(link.step.finding) for link in chain}
        final_states = [state] if full is state else [state, full]
        for last in final_states:
            if gone & last.keys:
                raise Unproved("a later edit brings the finding back")
            first = self._first(chain, last)
            verdicts.check_nothing_new(first, last, repaired)
        best = state if full.attempt.ending.timed_out else full
        self._compare(choices.check_targets, chain[0].before, best)
        self._compare(choices.check_own_loss, chain[0].before, best)
        if any(map(_is_blind, chain)):
            self._compare(choices.check_resizing, chain[0].before, best)
        steps = [dataclasses.replace(x.step, verdict=self._proof(x, best)) for x in chain]
        for link in chain:
            self._check_same_losses(link)
            self._check_doubts(link, best)
        # In another order, a crash may hide the results that spoke against the same edits.
        if best.draft.key in self._refuted:
            raise self._refuted[best.draft.key]
        try:
            self._check_output(chain, best)
        except Unproved as reason:
            self._refuted[best.draft.key] = reason
            raise
        self._check_plainly(best)
        return steps

    def _check_same_losses(self, link: _ProvisionalStep) -> None:
        difference = same_losses.difference(_proposal(link, link.after))
        if difference and not self._starts_by_chance(link.after):
            raise Unproved(f"that changes more than the fault: {difference}")

    def _check_doubts(self, link: _ProvisionalStep, last: State) -> None:
        try:
            doubts.check(_proposal(link, last))
        except doubts.Undecided:
            self._undecided.append(link.step.repair)
            raise
        except Unproved:
            raise
        except Exception as error:
            self._fault("the reading of the code around a repair", error)
            raise Unproved("the code around it could not be read") from None

    def _check_output(self, chain: list[_ProvisionalStep], last: State) -> None:
        """What the script prints is compared from the first draft that runs to its end."""
        proposals = [_proposal(link, last) for link in chain]
        output = last.attempt.ending.output
        printed.check_alone(proposals, chain[0].before.attempt.ending.output, output)
        staked = [(proposal, gains.stake_of(proposal)) for proposal in proposals]
        gains.check_alone(staked, output)
        ran = list(itertools.dropwhile(lambda link: not link.before.attempt.finished, chain))
        if not ran:
            return
        proposals, staked = proposals[-len(ran) :], staked[-len(ran) :]
        # The repair of a leak rightly lowers a score.
        may_fall = any(link.step.finding.rule in shapes.MAY_LOWER_SCORES for link in ran)
        has_results = not may_fall and printed.has_results(proposals, output)
        if not (has_results or gains.needs_both_runs(staked)):
            return
        first = ran[0].before
        is_cut = first.attempt.process.rehearsed and first.attempt.shortened
        if is_cut and not last.attempt.process.rehearsed:
            first = self._runs.for_scores(first.draft)
        if first.attempt.finished and first.attempt.shortened == last.attempt.shortened:
            if has_results:
                printed.check_against(proposals, first.attempt, last.attempt)
            gains.check_against(staked, first.attempt, last.attempt)

    def _check_plainly(self, last: State) -> None:
        """The last run is in a new interpreter: a plain one, or else a rehearsal."""
        plain = self._runs.plain_run(last.draft)
        self._plain_verdicts[last.draft.key] = verdicts.check_plain_run(plain, last.attempt)
        if plain.blocked:
            cold = self._runs.repeated_cold(last, "rehearsing the edited script once more")
            verdicts.check_nothing_new(last, State(last.draft, cold, True), [])

    def _first(self, chain: list[_ProvisionalStep], last: State) -> State:
        """The unedited script, run in the same way as `last` if it had findings that are new."""
        first = chain[0].before
        if last.keys - first.keys:
            first = self._runs.with_reload(first)
        is_cut = first.attempt.process.rehearsed and first.attempt.shortened
        if is_cut and not last.attempt.process.rehearsed and last.keys - first.keys:
            return self._runs.trial(self._empty, False, "running the unedited script without cuts")
        return first

    def _proof(self, link: _ProvisionalStep, last: State) -> str:
        finding = link.step.finding
        proof = all_rules()[finding.rule].proof
        assert proof is not None
        before, just_after = link.before.attempt.process, link.after.attempt.process
        try:
            line = proof(Trial(finding, before, last.attempt.process, just_after))
            unjudged = gains.unjudged(_proposal(link, last))
        except Unproved:
            raise
        except Exception as error:
            self._fault(f"the proof of {finding.rule}", error)
            raise Unproved("its check failed") from None
        compared = side_effects.what_was_compared(link.comparison, finding)
        return "; ".join([line, *compared, *unjudged])

    def _fault(self, what: str, error: Exception) -> None:
        fault = f"{what}: {type(error).__name__}: {error}"
        if fault not in self._faults:
            self._faults.append(fault)


def _permits(step: Step) -> tuple[Permit, ...]:
    return all_rules()[step.finding.rule].may_change + step.repair.may_change


def _proposal(link: _ProvisionalStep, last: State) -> Proposal:
    step = link.step
    return Proposal(
        step.finding,
        step.repair,
        _permits(step),
        link.comparison,
        before=link.before.attempt.process,
        after=link.after.attempt.process,
        last=last.attempt.process,
        changes=step.after.since(step.before),
        all_changes=last.draft.changes,
        earlier_changes=step.before.changes,
    )


def _is_blind(link: _ProvisionalStep) -> bool:
    """Whether the script crashed before it showed anything that a repair of it has to keep."""
    is_compared = link.comparison.has_training and not link.comparison.trains_further
    if is_compared or not link.step.finding.crash:
        return False
    may_predict_otherwise = any(p.facet is Facet.PREDICTIONS for p in _permits(link.step))
    return may_predict_otherwise or not link.comparison.has_predictions


def _described(step: Step) -> str:
    place = step.repair.edits[0].location
    return f"{step.repair.summary} on line {step.before.origin(place.file, place.line)}"
