"""What every rule, and the tables beside the rules, must keep to. `make lint` runs these."""

import ast
import graphlib
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import suture.frameworks.errors
import suture.rules
from suture.frameworks.wording import Wording
from suture.rules import causes
from suture.rules.registry import SOURCE_RULES, SUBJECTS, all_rules, rule_modules

RULES = Path(suture.rules.__file__).parent
FILES = sorted(RULES.glob("*/**/*.py"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(RULES)))
PACKAGES = (
    "python|numpy|torch|tensorflow|keras|tf-keras|jax|onnxruntime|tf2onnx|safetensors|h5py"
    "|transformers"
)
# Messages that have nothing to do with a model, in words that frameworks use too.
UNRELATED = [
    "size",
    "shape",
    "the shape of the plot has no size",
    "buffer size must be a multiple of element size",
    "KeyError: 'shape'",
    "'int' object is not subscriptable",
    "expected string or bytes-like object, got 'list'",
    "invalid literal for int() with base 10: 'numpy'",
    "Unsupported file format",
    "[Errno 2] No such file or directory: 'data/dtype.csv'",
    "division by zero",
]


def wordings():
    package = suture.frameworks.errors
    for module in pkgutil.iter_modules(package.__path__):
        members = vars(importlib.import_module(f"{package.__name__}.{module.name}"))
        for name, value in members.items():
            if isinstance(value, Wording):
                yield pytest.param(value, id=f"{module.name}.{name}")


def nodes(path):
    return list(ast.walk(ast.parse(path.read_text("utf-8"))))


def expanded(name):
    """The (rule, variant) pairs that a name in the table of causes stands for."""
    rule, _, variant = name.partition(":")
    return [(rule, each) for each in ([variant] if variant else ["", *all_rules()[rule].variants])]


def test_the_registry_is_complete():
    folders = {path.parent.name for path in RULES.glob("*/__init__.py")}
    files = [path for path in RULES.glob("*/*.py") if path.stem != "__init__"]

    assert folders == set(SUBJECTS)
    assert len(files) == len(rule_modules()), "two subjects have a rule of the same name"
    assert [rule.name for rule in all_rules().values()] == list(rule_modules())
    assert sorted(SOURCE_RULES) == [name for name, rule in all_rules().items() if rule.in_source]


def test_the_table_of_causes_has_no_unknown_name():
    known = set(all_rules())
    variants = {f"{name}:{each}" for name, rule in all_rules().items() for each in rule.variants}
    named = set(causes.CONSEQUENCES).union(*causes.CONSEQUENCES.values())

    assert named - known == variants
    assert {causes.UNEXPLAINED, *causes.SYMPTOMS, *causes.ABOUT_ALL_WEIGHTS} <= known


def test_the_table_of_causes_has_no_cycle():
    sorter = graphlib.TopologicalSorter()
    for cause, effects in causes.CONSEQUENCES.items():
        for node in expanded(cause):
            sorter.add(node, *(each for effect in effects for each in expanded(effect)))

    assert list(sorter.static_order())  # which raises CycleError, and names the cycle


@pytest.mark.parametrize("wording", list(wordings()))
def test_a_wording_has_its_versions_and_matches_its_sample(wording):
    assert wording.versions
    for version in wording.versions:
        assert re.fullmatch(rf"({PACKAGES}) \d+\.\d+", version)
    assert wording.search(wording.sample)
    assert [message for message in UNRELATED if wording.search(message)] == []


def test_the_rules_explain_only_listed_wordings():
    listed = {each.values[0] for each in wordings()}

    assert {wording for rule in all_rules().values() for wording in rule.errors} <= listed


def test_no_wording_is_defined_twice():
    patterns = [wording.pattern for wording in {each.values[0] for each in wordings()}]

    assert {pattern for pattern in patterns if patterns.count(pattern) > 1} == set()


@each_file
def test_a_rule_uses_typed_details_and_no_wording_of_its_own(path):
    breaches = []
    for node in nodes(path):
        if isinstance(node, ast.Attribute) and node.attr in ("facts", "covers"):
            breaches.append(f"line {node.lineno}: use `details`, and the table of causes")
        elif isinstance(node, ast.keyword) and node.arg == "facts":
            breaches.append(f"line {node.lineno}: use `details`")
        elif isinstance(node, ast.keyword) and node.arg == "details":
            if isinstance(node.value, (ast.Dict, ast.DictComp)):
                breaches.append(f"line {node.lineno}: make the details a dataclass")
        elif makes_a_wording(node):
            breaches.append(f"line {node.lineno}: put the wording into suture.frameworks.errors")

    assert breaches == []


def makes_a_wording(node):
    """`Wording(...)`, `re.search(..., error.message)`, or `"text" in error.message`."""
    if isinstance(node, ast.Call):
        called = ast.unparse(node.func)
        reads_a_message = any(ast.unparse(each).endswith(".message") for each in node.args)
        is_search = called in ("re.search", "re.match", "re.fullmatch")
        return called == "Wording" or (is_search and reads_a_message)
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.In, ast.NotIn)):
        is_text = isinstance(node.left, (ast.Constant, ast.JoinedStr))
        return is_text and ast.unparse(node.comparators[0]).endswith(".message")
    return False
