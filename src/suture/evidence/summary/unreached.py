"""The saves and exports in the code in use that did not run."""

from __future__ import annotations

import ast
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from suture.core.finding import Location, Stage
from suture.evidence.code_in_use import CodeInUse
from suture.evidence.crashes import crash_site
from suture.evidence.places import Place, call_stack, place
from suture.evidence.process import Process
from suture.evidence.summary.save_calls import MENTION, Models, SaveCall, save_calls
from suture.evidence.summary.types import Unreached
from suture.probe.evidence.exports import Export
from suture.probe.evidence.process import FRAMEWORKS, Attached, Ended, Unwatched
from suture.probe.evidence.saving import CallbackSaved, Saved
from suture.probe.evidence.stream import Site
from suture.probe.evidence.totals import WatchedBlock
from suture.probe.evidence.training import Compiled
from suture.source.files import Source, span
from suture.source.names import qualified_name
from suture.source.syntax import ancestors, enclosing, is_of_self, last_name, line_range

# Methods that Python or a framework calls, without the user's code naming them.
_HOOKS = re.compile(r"on_\w+|\w+_(step|end)|__(init|call|exit)__|forward|call")
# The `Unwatched.watch` of the limits beyond which an export leaves no record.
_EXPORT_LIMITS = ("exports", "SavedModel exports")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def not_reached(processes: Sequence[Process]) -> tuple[Unreached, ...]:
    """A call counts as reached if any process has any record from its lines."""
    gaps = [gap for process in processes for gap in process.all(Unwatched)]
    if any(gap.fault or gap.watch in FRAMEWORKS for gap in gaps):
        return ()
    exports_are_missing = any(gap.watch in _EXPORT_LIMITS for gap in gaps)
    code = _Code(processes)
    calls = list(code.save_calls())
    found = []
    for source, call in calls:
        if exports_are_missing and call.stage is Stage.EXPORT:
            continue
        if call.is_callback:
            missed = (
                [] if _callback_saved(processes, source, call, calls) else [(source, call.node)]
            )
        elif code.made(source, call.node):
            missed = [each for each in code.helper_calls(source, call.node) if not code.made(*each)]
        else:
            missed = [(source, call.node)]
        for file, node in missed:
            if code.could_reach(file, node, set()):
                location = Location(file.path, node.lineno)
                name = Place(location, file, node).quoted_name("a call")
                found.append(Unreached(location, name, call.stage.value))
    return tuple(dict.fromkeys(found))


def _callback_saved(
    processes: Sequence[Process],
    source: Source,
    call: SaveCall,
    calls: list[tuple[Source, SaveCall]],
) -> bool:
    """In a process that was spawned, it is not known where a callback was made."""
    made = [each.made for process in processes for each in process.all(CallbackSaved)]
    if not made:
        return _library_saved(processes, calls)
    others = {other.node for _, other in calls if other is not call}  # a line may have several
    here = (site for site in made if _is_within(site, source, call.node))
    return any(place(processes[0].sources, site).syntax not in others for site in here)


def _is_within(site: Site, source: Source, node: ast.AST) -> bool:
    return site.file == source.path and site.line in line_range(source, node)


def _library_saved(processes: Sequence[Process], calls: list[tuple[Source, SaveCall]]) -> bool:
    """Whether something was saved other than by the user's own calls, perhaps by a callback."""
    own = {
        (source.path, line)
        for source, call in calls
        if not call.is_callback
        for line in range(call.node.lineno, span(call.node)[2] + 1)
    }
    sites = [saved.site for process in processes for saved in process.all(Saved)]
    return any(site is None or (site.file, site.line) not in own for site in sites)


class _Code:
    """The user's files in a run, and the lines in them that have records."""

    def __init__(self, processes: Sequence[Process]) -> None:
        self._processes, self._sources = processes, processes[0].sources
        self._uses = [process.derived(CodeInUse) for process in processes]
        self._lines: dict[str, set[int]] = defaultdict(set)
        for use in self._uses:
            for path, lines in use.recorded_lines.items():
                self._lines[path] |= lines
        self._paths = list(dict.fromkeys([*(p for u in self._uses for p in u.files), *self._lines]))
        self._mains = {path for p in processes for end in p.all(Ended) for path in end.files[:1]}
        self._block = next((block.site for block in processes[0].all(WatchedBlock)), None)

    def _mentioning(self, pattern: re.Pattern[str]) -> Iterator[Source]:
        for path in self._paths:
            text = self._sources.text(path)
            if text and pattern.search(text.text) and (source := self._sources.get(path)):
                yield source

    def save_calls(self) -> Iterator[tuple[Source, SaveCall]]:
        models = _models(self._processes)
        is_cell = self._block is not None and self._block.line == 0
        for source in self._mentioning(MENTION):
            calls = sorted(save_calls(source, models, is_cell), key=lambda call: span(call.node))
            for call in calls:
                # A name that was imported before the block began is not the watched function.
                is_unwatched = self._block is not None and isinstance(call.node.func, ast.Name)
                if call.is_callback or not (is_unwatched or self._is_overridden(source, call.node)):
                    yield source, call

    def _is_overridden(self, source: Source, call: ast.Call) -> bool:
        """Whether the call may be of the user's own method, which could save in any way."""
        if qualified_name(source, call.func):
            return False
        method = re.compile(rf"^[ \t]+def {last_name(call)}\(", re.MULTILINE)
        return any(self._mentioning(method))

    def ran(self, source: Source, node: ast.AST) -> bool:
        first, _, last, _ = span(node)
        return any(first <= line <= last for line in self._lines.get(source.path, ()))

    def made(self, source: Source, call: ast.Call) -> bool:
        """Whether a call ran, and not only its arguments, in which the script then failed."""
        saves = [each.site for p in self._processes for each in p.all(Saved)]
        exports = [each.site for p in self._processes for each in p.all(Export)]
        sites = (site for innermost in saves + exports for site in call_stack(innermost))
        if any(_is_within(site, source, call) for site in sites):
            return True
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        parts = {part for argument in arguments for part in ast.walk(argument)}
        failures = (site for p in self._processes for site in call_stack(crash_site(p)))
        in_argument = any(place(self._sources, site).syntax in parts for site in failures)
        return self.ran(source, call) and not in_argument

    def helper_calls(self, source: Source, save: ast.Call) -> Iterator[tuple[Source, ast.Call]]:
        """The calls of the function around a save, if it cannot return without that save."""
        helper = enclosing(source, save, *_FUNCTIONS)
        if not isinstance(helper, ast.FunctionDef) or helper.decorator_list or self._block:
            return
        is_method = isinstance(source.parents[helper], ast.ClassDef)
        if not _always_runs(source, save, helper) or (is_method and self._has_namesake(helper)):
            return
        imported = f"{PurePath(source.path).stem}.{helper.name}"
        for other, name in self._references(helper.name, is_method):
            call = other.parents[name]
            if is_method:
                is_helper = other is source and is_of_self(name)
            elif other is source:
                is_helper = isinstance(name, ast.Name) and not self._has_namesake(helper)
            else:
                is_helper = f".{qualified_name(other, name)}".endswith(f".{imported}")
            if is_helper and isinstance(call, ast.Call) and call.func is name:
                yield other, call

    def _has_namesake(self, function: ast.FunctionDef) -> bool:
        definition = re.compile(rf"\bdef {function.name}\(")
        return sum(len(definition.findall(each.text)) for each in self._mentioning(definition)) > 1

    def could_reach(self, source: Source, node: ast.AST, visited: set[ast.AST]) -> bool:
        """Whether code that ran leads to a node, through any number of functions that did not."""
        if self._is_in_block(source, node):
            return True
        function = enclosing(source, node, *_FUNCTIONS)
        if not isinstance(function, _FUNCTIONS):
            return self._block is None and not self._is_for_another_main(source, node)
        if function in visited:
            return False
        visited.add(function)
        if self._block is None and self.ran(source, function):
            return True
        if not any(use.includes(Location(source.path, function.lineno)) for use in self._uses):
            return False
        is_method = isinstance(source.parents[function], ast.ClassDef)
        if is_method and self._block is None and _HOOKS.fullmatch(function.name):
            return True
        references = self._references(function.name, is_method)
        return any(self.could_reach(other, name, visited) for other, name in references)

    def _references(self, name: str, is_method: bool) -> Iterator[tuple[Source, ast.AST]]:
        for source in self._mentioning(re.compile(re.escape(name))):
            for attribute in source.nodes(ast.Attribute):
                # `np.save` is not a reference to a method `save`.
                if attribute.attr == name and not (is_method and qualified_name(source, attribute)):
                    yield source, attribute
            if not is_method:
                yield from ((source, each) for each in source.nodes(ast.Name) if each.id == name)

    def _is_in_block(self, source: Source, node: ast.AST) -> bool:
        block = self._block
        if block is None or block.file != source.path:
            return False
        if block.line == 0:
            return enclosing(source, node, *_FUNCTIONS) is None
        return any(
            isinstance(outer, ast.With) and outer.lineno <= block.line < outer.body[0].lineno
            for outer in ancestors(source, node)
        )

    def _is_for_another_main(self, source: Source, node: ast.AST) -> bool:
        """Whether a node is under `if __name__ == "__main__"` in a file that was imported."""
        return source.path not in self._mains and any(
            isinstance(outer, ast.If)
            and "__main__" in ast.dump(outer.test)
            and not self.ran(source, outer)
            for outer in ancestors(source, node)
        )


def _always_runs(source: Source, call: ast.Call, function: ast.FunctionDef) -> bool:
    outer = itertools.takewhile(lambda node: node is not function, ancestors(source, call))
    if not all(isinstance(node, (ast.Expr, ast.Assign, ast.Return, ast.With)) for node in outer):
        return False
    exits = (node for node in ast.walk(function) if isinstance(node, (ast.Return, ast.Yield)))
    return all(node.lineno >= call.lineno for node in exits)


def _models(processes: Sequence[Process]) -> Models:
    keras, every = set(), set()
    for process in processes:
        compiled = {record.model for record in process.all(Compiled)}
        has_torch = any(each.framework == "torch" for each in process.all(Attached))
        called = {call.layer for call in process.calls.values() if call.parent < 0}
        for layer in process.layers.values():
            name = layer.name.rpartition(".")[2]
            if name and (layer.id in compiled or (layer.id in called and not layer.owned)):
                every.add(name)
                if layer.id in compiled or not has_torch:
                    keras.add(name)
    return Models(keras, every)
