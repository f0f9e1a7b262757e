import pytest

from suture.fix import gains
from suture.fix.review import compare_attempts
from suture.fix.revision import Revision
from suture.source.files import Source, Sources


@pytest.fixture
def runs(trials):
    """Trials of a program, and of it with each of some pairs of texts replaced."""

    def run(text, *replacements):
        tried = trials(text)
        path, new = str(tried.target.main), text
        for old_part, new_part in replacements:
            assert old_part in new
            new = new.replace(old_part, new_part)
        sources = Sources()
        edited = Sources({path: sources.get(path).edited(new)})
        before = tried.attempt(sources, {}, predict=True)
        return before.process, tried.attempt(edited, {path: new.encode()}, predict=True).process

    return run


@pytest.fixture
def any_gain(monkeypatch):
    """For programs that test a shape, and train too briefly for a repair to do them any good."""
    monkeypatch.setattr(gains, "stakes", lambda program: iter(()))


@pytest.fixture
def check_written(mend):
    """A program gets a proved edit, and then has this text."""

    def check(program, edited):
        mended = mend(program)

        assert not mended.outcome.diagnosis.faults, str(mended)
        assert mended.outcome.proved and edited in mended.text, str(mended)

    return check


@pytest.fixture
def check_suggested(mend):
    """A program gets only a suggestion, whose reason has these words."""

    def check(program, words):
        mended = mend(program)

        assert not (mended.outcome.diagnosis.faults or mended.outcome.proved), str(mended)
        assert any(words in step.verdict for step in mended.outcome.suggested), str(mended)

    return check


@pytest.fixture
def judge(trials):
    """Judge an edit as `suture prove` does. `more` are other files, which both scripts have."""

    def run(old, new, **more):
        tried = trials(new, **more)
        path = str(tried.target.main)
        base = Revision("HEAD", "0" * 40, tried.target.folder, {path: old.encode()}, (), ())
        before = tried.attempt(Sources({path: Source(path, old)}), base.files, predict=True)
        after = tried.attempt(Sources(), {}, predict=True)

        def repeat():
            # The setting means nothing, but gives this run a recording of its own.
            return tried.attempt(Sources(), {}, predict=True, repeated=True)

        return compare_attempts(base, before, after, repeat)

    return run
