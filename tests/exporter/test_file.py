"""The structure of the file: what is stored, and where the work is done."""

import onnx
import onnx_ir as ir
import pytest
import torch
from onnx_ir.tensor_adapters import TorchTensor
from torch import nn

from suture.exporter import graph_check

pytestmark = pytest.mark.usefixtures("quick")


class Decoder(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.encode = nn.Conv1d(2, 2, 1)
        self.table, self.head = nn.Embedding(100, width), nn.Linear(width, 100, bias=False)
        self.head.weight = self.table.weight

    def forward(self, x, ids, n):
        memory = self.encode(x).mean()
        scores = self.head(self.table(ids))
        for _ in range(n):
            scores = self.head(self.table(scores.argmax(-1)) + memory)
        return scores


def arguments(n):
    return torch.randn(1, 2, 3), torch.randint(100, (1, 4)), n


def test_weights_are_stored_once_and_work_before_a_loop_stays_outside(export):
    exported = export(Decoder().eval(), arguments(2))
    assert exported.result.path.stat().st_size < 1.2 * 4 * 100 * 64
    assert [within for node, within in exported.nodes() if node.op_type == "Conv"] == [()]
    onnx.checker.check_model(exported.result.path, full_check=True)


def test_large_weights_go_beside_the_file(export, tmp_path, monkeypatch):
    monkeypatch.setattr("suture.exporter.output_file.INLINE_LIMIT", 10_000)
    exported = export(Decoder().eval(), arguments(2))
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert exported.result.data_path.stat().st_size > exported.result.path.stat().st_size
    exported.agrees(arguments(0), arguments(3))


def model_of(tensors):
    """Return a model that gives out each tensor, which it holds as an initializer."""
    weights = [ir.val(f"wé{n}", const_value=TorchTensor(x)) for n, x in enumerate(tensors)]
    nodes = [ir.node("Identity", [weight]) for weight in weights]
    for node, weight in zip(nodes, weights, strict=True):
        node.outputs[0].type, node.outputs[0].shape = weight.type, weight.shape
    outputs = [node.outputs[0] for node in nodes]
    graph = ir.Graph([], outputs, nodes=nodes, initializers=weights, opset_imports={"": 18})
    graph.name = "main"
    return ir.Model(graph, ir_version=8, producer_name="suture")


def test_a_malformed_graph_is_found_without_reading_its_weights():
    model = model_of([torch.ones(1000), torch.ones(1000)])
    graph_check.check(model)
    model.graph.initializers.pop("wé1")
    with pytest.raises(onnx.checker.ValidationError, match="wé1"):
        graph_check.check(model)


def test_nodes_grow_linearly_with_sequential_branches(define, export):
    def count(gates):
        model = define(f"""
            def model(x):
                for gate in range({gates}):
                    if x[gate] > 0:
                        x = x.cos() - 0.7
                return x
        """)
        return len(export(model, torch.randn(32)).nodes())

    small, medium, large = map(count, (8, 16, 32))
    assert large - medium == 2 * (medium - small)


def test_an_output_of_varying_rank_is_reported(define, export):
    exported = export(
        define("def model(x, pool): return x.mean(0) if pool else x"), (torch.ones(2, 3), True)
    )
    assert exported.result.outputs[0].shape is None
    assert "rank of output depends on the input" in str(exported.result)
    exported.agrees((torch.randn(4, 1), False), (torch.randn(4, 1), True))


@pytest.mark.slow
def test_a_model_of_over_two_gigabytes(export):
    exported = export(nn.Embedding(2**19 + 2**14, 1024), torch.tensor([1, 2**19]))
    assert exported.result.data_path.stat().st_size > 2**31
    exported.agrees((torch.tensor([5, 2**19 + 2**14 - 1, 0]),))
