"""Each program in tests/programs gives the findings that are marked in it, and no others.

    return tf.round(units)  # error[gradient-cut] 4 of 4 weights

The words after the mark must be in the finding's message. Notes are checked only where they are
marked. A program with no error marked has to run to its end. No rule may fail on a prefix of the
program's evidence.

    # fix: return units if training else tf.round(units)

With lines like this one, `suture fix` must prove edits that put each such text into the program
and leave no alarm. With `# fix: none` it must edit nothing. With `# suggest: text` it must edit
nothing, and suggest edits that give that text.
"""

import re

import pytest
from support.environments import ROOT, case, environments_of
from support.prefixes import faults_on_prefixes

from suture.rules.registry import all_rules

PROGRAMS = sorted((ROOT / "tests" / "programs").glob("*/*.py"))
MARK = re.compile(r"# (error|warning|note)\[([\w-]+)\] ?([^#]*)")
FIX = re.compile(r"^# (?:fix|suggest): (.*)", re.MULTILINE)


def marks(text):
    lines = enumerate(text.splitlines(), 1)
    return [(n, *match.groups()) for n, line in lines for match in MARK.finditer(line)]


@pytest.mark.parametrize(
    ("path", "env"),
    [
        case(path, env=env, id=f"{path.parent.name}/{path.stem}")
        for path in PROGRAMS
        for env in environments_of(path.read_text("utf-8"))
    ],
)
def test_program(watch, snapshots, path, env):
    text = path.read_text("utf-8")
    watched = watch(text, env)
    marked = marks(text)
    expected = {mark[:3] for mark in marked}
    found = {(f.location.line, f.severity.value, f.rule): f for f in watched.diagnosis.findings}

    assert not watched.diagnosis.faults, str(watched)
    assert {key for key in found if key[1] != "note" or key in expected} == expected, str(watched)
    for *key, words in marked:
        assert words.strip() in found[tuple(key)].message, str(watched)
    if not any(mark[1] == "error" for mark in marked):
        assert watched.status == 0, str(watched)
    if path.parent.name == "gradients" and not marked:
        assert watched.diagnosis.trained, "a silent program proves nothing unless it was watched"
    snapshots.check_findings(path.parent.name, f"{path.stem} {env}", watched.diagnosis)
    assert faults_on_prefixes(watched.diagnosis) == []


@pytest.mark.repair
@pytest.mark.parametrize(
    ("path", "env"),
    [
        case(path, env=env, id=f"{path.parent.name}/{path.stem}")
        for path in PROGRAMS
        if FIX.search(path.read_text("utf-8"))
        for env in environments_of(path.read_text("utf-8"))
    ],
)
def test_repair(mend, snapshots, path, env):
    text = path.read_text("utf-8")
    expected = FIX.findall(text)
    mended = mend(FIX.sub("", text), env)

    assert not mended.outcome.diagnosis.faults, str(mended)
    if expected == ["none"]:
        assert not mended.outcome.proved, str(mended)
    elif "# suggest: " in text:
        assert mended.outcome.suggested and not mended.outcome.proved, str(mended)
        suggested = mended.outcome.suggested[-1].after.sources.text(str(mended.script)).text
        assert [line for line in expected if line not in suggested] == [], str(mended)
    else:
        assert [line for line in expected if line not in mended.text] == [], str(mended)
        assert mended.outcome.proved and not mended.alarms, str(mended)
    snapshots.check_repairs(path.parent.name, f"{path.stem} {env}", mended.outcome)


def example(rule, heading):
    return re.search(rf"## {heading}\n+```python\n(.*?)```", rule.page, re.DOTALL).group(1)


@pytest.mark.parametrize(
    ("rule", "env"),
    [
        case(rule, env=environments_of(example(rule, "Faulty"))[0], id=name)
        for name, rule in all_rules().items()
    ],
)
def test_the_examples_on_a_rules_page(watch, rehearse, rule, env):
    run = rehearse if "\n\nUnder `--rehearse`" in rule.page else watch  # it needs an experiment
    faulty, repaired = run(example(rule, "Faulty"), env), run(example(rule, "Repaired"), env)

    assert [f.rule for f in faulty.alarms or faulty.diagnosis.findings][:1] == [rule.name], str(
        faulty
    )
    assert rule.name not in [f.rule for f in repaired.diagnosis.findings], str(repaired)
    assert (repaired.status, repaired.alarms) == (0, []), str(repaired)
