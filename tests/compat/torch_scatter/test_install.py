"""`compat.install()`: what `import torch_scatter` gives afterwards, and whom it reaches."""

import importlib.util
import io
import sys
import types

import pytest
import torch

from tests.compat.torch_scatter.cases import NAMES, ours
from torch_tileops import compat


@pytest.fixture(scope="module", autouse=True)
def geometric():
    """PyTorch Geometric or None, imported before any test can make it find our torch_scatter."""
    return importlib.util.find_spec("torch_geometric") and importlib.import_module(
        "torch_geometric"
    )


@pytest.fixture(autouse=True)
def _no_torch_scatter(monkeypatch):
    """As if it had never been imported. Afterwards, what was there is back."""

    def remove():
        names = [name for name in sys.modules if name.partition(".")[0] == "torch_scatter"]
        return {name: sys.modules.pop(name) for name in names}

    for name, module in list(sys.modules.items()):
        if name.startswith("torch_geometric."):
            for key, missing in ("torch_scatter", object), ("WITH_TORCH_SCATTER", False):
                if key in vars(module):
                    monkeypatch.setattr(module, key, missing)
    before = remove()
    yield
    remove()
    sys.modules.update(before)


def test_install_serves_the_package_and_its_submodules():
    compat.install()
    compat.install()
    assert importlib.import_module("torch_scatter") is ours
    assert (ours.__version__, len(NAMES)) == ("2.1.2", 25)
    assert importlib.import_module("torch_scatter.utils").broadcast is ours.utils.broadcast
    for module, name in {
        "scatter": "scatter_add",
        "segment_coo": "gather_coo",
        "segment_csr": "segment_csr",
        "composite": "scatter_std",
        "composite.softmax": "scatter_softmax",
    }.items():
        found = importlib.import_module(f"torch_scatter.{module}")
        assert getattr(found, name) is getattr(ours, name)


def test_install_refuses_to_come_second():
    real = sys.modules["torch_scatter"] = types.ModuleType("torch_scatter")
    with pytest.raises(RuntimeError, match=r"already imported.*install\(\) before"):
        compat.install()
    assert sys.modules["torch_scatter"] is real


def test_install_reaches_an_earlier_pytorch_geometric(geometric):
    if geometric is None:
        pytest.skip("needs PyTorch Geometric")
    x, ptr = torch.tensor([[1.0, 2, 4]]), torch.tensor([[0, 2, 3]])
    with pytest.raises(ImportError, match="requires the 'torch-scatter' package"):
        geometric.utils.segment(x, ptr)
    compat.install()
    assert geometric.utils.segment(x, ptr).tolist() == [[3, 4]]
    assert geometric.utils._scatter.scatter_argmax(x, torch.tensor([0, 0, 0]), 1).tolist() == [[2]]


def test_install_says_that_it_comes_too_late_for_torch_sparse(geometric, monkeypatch, tmp_path):
    if geometric is None:
        pytest.skip("needs PyTorch Geometric")
    (tmp_path / "torch_sparse.py").write_text("import torch_scatter")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(geometric.typing, "WITH_TORCH_SPARSE", False)
    with pytest.warns(UserWarning, match=r"without torch_sparse.*install\(\) before"):
        compat.install()


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="needs TorchScript")
def test_an_archive_that_calls_torch_scatters_operators_runs():
    def pool(x, index, indptr, out):
        torch.ops.torch_scatter.scatter_mul(x, index, 0, out, None)
        arg = torch.ops.torch_scatter.scatter_max(x, index, 0, None, 3)[1]
        return arg, torch.ops.torch_scatter.segment_mean_csr(x, indptr, None)

    compat.install()
    loaded = torch.jit.load(io.BytesIO(torch.jit.script(pool).save_to_buffer()))
    x, out = torch.tensor([2.0, 4, 5], requires_grad=True), torch.ones(2)
    arg, means = loaded(x, torch.tensor([0, 0, 1]), torch.tensor([0, 2, 3]), out)
    assert (out.tolist(), arg.tolist(), means.tolist()) == ([8, 5], [1, 2, 3], [3, 5])
    assert torch.autograd.grad(means.sum(), x)[0].tolist() == [0.5, 0.5, 1]
