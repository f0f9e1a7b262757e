"""The docs' links lead somewhere, and their worked rule works."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from support.environments import ROOT

import suture

PAGES = [
    ROOT / "README.md",
    ROOT / "README.zh-CN.md",
    *sorted((ROOT / "docs").rglob("*.md")),
    *sorted(ROOT.glob("[cemz]*/README.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]
# A block of code whose first line names its file.
FILE = re.compile(r"^(`{3,})python\n# (\S+\.py)\n(.*?)^\1$", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"^(`{3,}).*?^\1$|`[^`\n]*`", re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = CODE.sub("", page.read_text("utf-8"))
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")

    assert broken == []


def test_the_worked_rule_finds_and_repairs_its_program(project):
    package = project.folder / "src" / "suture"
    shutil.copytree(Path(suture.__file__).parent, package)
    files = FILE.findall((ROOT / "docs" / "architecture.md").read_text("utf-8"))
    for _, name, text in files:
        project.write(name, text)
    (script,) = (project.folder / "tests").rglob("*.py")

    done = project.run(
        *(sys.executable, "-m", "suture", "fix", "--full-run", "0", script.name),
        cwd=script.parent,
        variables={"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(project.folder)},
    )

    assert len(files) == 5
    assert "error[zero-clip]" in done.stderr and "proved: no gradient" in done.stderr, done.stderr
    assert "+    if config.clip > 0:" in done.stdout
