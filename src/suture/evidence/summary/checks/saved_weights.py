"""Whether all that was trained is saved."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from suture.core.phrases import count, listing
from suture.evidence.process import Process
from suture.evidence.run_lengths import was_cut
from suture.evidence.saved_weights import has_other_files, saved_weights
from suture.evidence.summary.types import Check, line_of
from suture.probe.evidence.saving import Saved, contents

_RULE = "weights-not-saved"


def checks(process: Process) -> Iterator[Check]:
    found = process.derived(saved_weights)
    if found is None or not found.trained:
        return
    yield from _stale_files(process, found.stale)
    if not found.written:
        for saved in found.untrained[-1:]:
            if saved not in found.stale:
                yield _about(saved, "its weights are not the trained ones", False)
        return
    last = max(reversed(found.saves), key=lambda x: (not x.only_first_values, bool(x.models)))
    missing = found.trained - found.written
    if not missing:
        yield _about(last, "all trained weights are saved", True)
    elif not has_other_files(process):
        names = listing(process.weight_names(set(missing)), 2)
        text = f"no file has {len(missing):,} of {count(len(found.trained), 'trained weight')}"
        # A GAN may keep only its generator. Whether this is a fault is for the rule to say.
        yield _about(last, f"{text} ({names})", True)


def _stale_files(process: Process, stale: tuple[Saved, ...]) -> Iterator[Check]:
    """Such a file may be meant, or its weights may really be the best. The rule judges that."""
    for saved in {(line_of(each.site), contents(each)): each for each in stale}.values():
        which = "the" if saved.only_first_values else "some"
        text = f"holds {which} weights from before training"
        yield replace(_about(saved, text, True), rules=(_RULE,))
        if was_cut(process):
            question = "whether a full run replaces the weights from before training"
            yield Check("trained", question, None, line_of(saved.site))


def _about(saved: Saved, text: str, held: bool) -> Check:
    return Check("saved", text, held, line_of(saved.site), path=saved.path)
