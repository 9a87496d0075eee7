"""PyTorch Geometric with `pyg.enable()`, when it is compiled, scripted or exported."""

import pytest
import torch

pytest.importorskip("torch_geometric")

from torch_geometric import nn

from tests.compat.pyg.layers import LAYERS, random_graph, with_gradients
from torch_tileops import pyg

pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "gin", "pna"])
def test_compiled_layers(device, name):
    layer, inputs = LAYERS[name]().to(device, torch.float64), random_graph(device)
    expected, graphs = with_gradients(layer, *inputs), []

    def backend(graph, example_inputs):
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, example_inputs)

    torch.compiler.reset()
    pyg.enable()
    compiled = torch.compile(layer, backend=backend, fullgraph=True)
    torch.testing.assert_close(with_gradients(compiled, *inputs), expected)
    assert "torch_tileops.gather" in graphs[0]
    assert "torch_tileops.scatter" in graphs[0]
    assert "index_select" not in graphs[0]


def test_a_compiled_model_follows_the_switch(device):
    layer, inputs = LAYERS["sage"]().to(device, torch.float64), random_graph(device)
    ran = []

    def backend(graph, _):
        count = graph.code.count("torch.ops.torch_tileops")
        return lambda *arguments: ran.append(count) or graph(*arguments)

    torch.compiler.reset()
    compiled = torch.compile(layer, backend=backend, fullgraph=True)
    for switch in pyg.disable, pyg.enable, pyg.disable:
        switch()
        torch.testing.assert_close(compiled(*inputs), layer(*inputs))
    assert ran == [0, 2, 0]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit")
@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript_keeps_the_stock_ops(device, how):
    layer, inputs = nn.AGNNConv().to(device, torch.float64), random_graph(device)
    pyg.enable()
    frozen = torch.jit.script(layer) if how == "script" else torch.jit.trace(layer, inputs)
    torch.testing.assert_close(frozen(*inputs), layer(*inputs))
    assert "torch_tileops::" not in str(frozen.inlined_graph)


@pytest.mark.parametrize("is_for_onnx", [False, True])
def test_an_export_keeps_the_stock_ops_only_for_onnx(device, monkeypatch, is_for_onnx):
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: is_for_onnx)
    pyg.enable()
    program = torch.export.export(nn.SimpleConv(), random_graph(device))
    assert ("torch_tileops" in program.graph_module.code) != is_for_onnx


@pytest.mark.usefixtures("fresh_compiler")
def test_compiled_autograd(device):
    layer, inputs = LAYERS["gat"]().to(device, torch.float64), random_graph(device)
    expected = with_gradients(layer, *inputs)
    pyg.enable()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        torch.testing.assert_close(with_gradients(layer, *inputs), expected)
