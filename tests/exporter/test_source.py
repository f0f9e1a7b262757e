"""Finding the syntax tree of a function, though only a part of its file is parsed."""

import ast
import linecache
import types

import pytest
import torch

from suture.exporter.capture.source import parsed_function

MISLEADING = '''\
first = lambda x: x
@staticmethod
@(lambda f: f)
def decorated(x):
    return x
def with_code_in_a_string(x):
    text = """
def with_code_in_a_string(x):
    return 0
class Unfinished(
"""
    def inner(y):
        return y
    return text
def with_a_product(a, b):
    return (a
@ b)
async def waiting():
    def within(x):
        return x
if True:
    def conditional(x):
        return x
class Outer(dict if (lambda x: x)(1) else list):
    def method(self):
        return lambda y: self.__hidden
    class Inner:
        def method(self):
            return self.__hidden
last = lambda x: x'''


def codes_in(code):
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield each
            yield from codes_in(each)


def functions_found(text, file):
    """Return what is found for each function of a file, after comparing it with a whole parse."""
    expected = {
        (getattr(node, "name", "<lambda>"), node.lineno, node.end_lineno)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef | ast.Lambda)
    }
    found = list(filter(None, map(parsed_function, codes_in(compile(text, file, "exec")))))
    assert {(getattr(x, "name", "<lambda>"), x.lineno, x.end_lineno) for x in found} == expected
    return found


@pytest.mark.parametrize("module", [torch.nn.functional, torch.nn.modules.module])
def test_every_function_of_a_library_file_is_found(module):
    text = "".join(linecache.getlines(module.__file__))
    assert len(functions_found(text, module.__file__)) > 50


def test_lines_that_only_look_like_definitions_do_not_mislead(tmp_path):
    file = tmp_path / "model.py"
    file.write_text(MISLEADING)
    found = functions_found(MISLEADING, str(file))
    names = [x.attr for each in found for x in ast.walk(each) if isinstance(x, ast.Attribute)]
    assert names == ["_Outer__hidden", "_Outer__hidden", "_Inner__hidden"]
