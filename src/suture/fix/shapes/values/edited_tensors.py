"""The program with all the repairs, and what one of them wrote in it and made it compute."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from suture.evidence.operations import operation_name
from suture.evidence.other_files import files_that_ran
from suture.evidence.places import call_place, is_called_by_user, place
from suture.fix.proposal import Proposal
from suture.fix.shapes.program import quoted
from suture.fix.shapes.sites import is_at
from suture.fix.shapes.values.tensor_uses import Flow, bindings
from suture.fix.shapes.values.use_kinds import RUNS_A_MODEL
from suture.probe.evidence import dataflow
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Fit
from suture.source.changes import Change
from suture.source.files import Source
from suture.source.syntax import is_of_self, last_name, own_nodes, statement_at, statement_of
from suture.source.uses import Node, Use

_CONTAINERS = ("Sequential", "OrderedDict", "ModuleDict", "ModuleList")
_OPERATIONS = (ast.Call, ast.BinOp, ast.Subscript)


class EditedTensors(Flow):
    def __init__(self, proposal: Proposal) -> None:
        super().__init__(proposal.sources)
        self.proposal, self.run, self.graph = proposal, proposal.last, proposal.last.graph
        self.statements: list[tuple[Source, ast.stmt]] = []
        for source, statement in proposal.new_statements:
            last = self.run.sources.get(source.path) or source
            same = statement_at(last, Change(last, source).old_line(statement.lineno))
            self.statements += [(last, same)] if same else []

    def written(self) -> list[Node]:
        """The innermost operations that the repair wrote or changed."""
        old = {ast.dump(n) for _, each in self.proposal.old_statements for n in own_nodes(each)}
        nodes = ((source, node) for source, each in self.statements for node in own_nodes(each))
        new = {n: s for s, n in nodes if isinstance(n, _OPERATIONS) and ast.dump(n) not in old}
        return [(new[node], node) for node in new if len(new.keys() & ast.walk(node)) == 1]

    def computed(self, *operations: str) -> list[dataflow.Node]:
        """The results of these operations in the statements of the repair."""
        nodes = (node for node in self.graph.nodes.values() if operation_name(node) in operations)
        return [node for node in nodes if self.holds(node.site)]

    def holds(self, site: Site | None) -> bool:
        """Whether a site is in the statements of the repair."""
        return any(is_at(site, *each) for each in self.statements)

    def layer_of(self, node: dataflow.Node) -> dataflow.Layer | None:
        call = self.run.calls.get(node.call)
        return self.run.layers[call.layer] if call else None

    def is_own(self, node: dataflow.Node) -> bool:
        """Whether the program's own code computes it, and not a library's layer."""
        layer = self.layer_of(node)
        return layer is None or layer.user_defined

    def was_recorded(self, use: Use) -> bool:
        """Whether the graph holds the operations of the statement with a use."""
        statement = statement_of(use.source, use.value) or use.node
        return any(is_at(node.site, use.source, statement) for node in self.graph.nodes.values())

    def layer_uses(self, layer: dataflow.Layer) -> list[Use]:
        """The calls of a layer or a model, and each other use that depends on what it computes."""
        made = place(self.run.sources, layer.made, layer.kind) if layer.made else None
        is_named = made and made.syntax and last_name(made.syntax) == layer.kind
        values = [(made.source, made.syntax)] if made and is_named else []
        # The source may not show how it gets to the places where it was seen to be called.
        for call in self.run.calls.values():
            is_own = call.layer == layer.id and is_called_by_user(self.run, call)
            at = call_place(self.run, call) if is_own else None
            match at and at.syntax:
                case ast.Call(func=ast.Name() | ast.Attribute() as called) if at and at.source:
                    if last_name(called) in (*RUNS_A_MODEL, "fit", "evaluate"):
                        called = getattr(called, "value", called)
                    values += self.variables(at.source, called)
        if any(fit.model == layer.id for fit in self.run.all(Fit)):
            # Keras gives it to its callbacks.
            values += [each for each in self.attributes("model") if is_of_self(each[1])]
        found = self.model_uses((source, node) for source, node in values if source and node)
        for source, owner in self.nodes(ast.ClassDef):
            has_run = source in self.run.derived(files_that_ran)
            if layer.user_defined and owner.name == layer.kind and has_run:
                found += self.instance_uses(source, owner)
        return list(dict.fromkeys(found))

    def variables(self, source: Source, read: ast.AST) -> list[Node]:
        if isinstance(read, ast.Name) and read.id != "self":
            stores = bindings(source, read)
            return [(source, each) for each in stores if isinstance(each, (ast.Name, ast.arg))]
        return self.members(source, read, ast.Store) if isinstance(read, ast.Attribute) else []

    def uses_around(self, call: int) -> Iterator[tuple[dataflow.Layer, list[Use]]]:
        """The uses of each layer around a call, without being listed in the next of them."""
        layers = [self.run.layers[each.layer] for each in self.run.calls_around(call)]
        for layer in layers:
            yield layer, [use for use in self.layer_uses(layer) if not self.lists(use, layers)]

    def lists(self, use: Use, containers: Iterable[dataflow.Layer]) -> bool:
        statement = statement_of(use.source, use.node) or use.node
        is_made_there = any(is_at(each.made, use.source, statement) for each in containers)
        return use.how in _CONTAINERS and is_made_there

    def counts_on(self, use: Use, what: str) -> str:
        shown = use.value if isinstance(use.node, (ast.stmt, ast.FormattedValue)) else use.node
        return self.has(use.source, shown, f"may count on {what}")

    def has(self, source: Source, node: ast.AST, reason: str) -> str:
        return quoted(self.proposal.where(source, node), node, reason)

    def computes(self, node: dataflow.Node, reason: str) -> str:
        at = place(self.run.sources, node.site, node.op) if node.site else None
        if at and at.source and at.syntax:
            return self.has(at.source, at.syntax, reason)
        return f"the model applies `{node.op}`, and {reason}"
