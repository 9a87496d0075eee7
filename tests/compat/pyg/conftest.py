"""Each test starts and ends with stock PyTorch Geometric."""

import pytest

from torch_tileops import pyg


@pytest.fixture(autouse=True)
def _stock_before_and_after(monkeypatch):
    # The baseline is the same whether or not the real torch_scatter is installed.
    monkeypatch.setattr("torch_geometric.typing.WITH_TORCH_SCATTER", False)
    yield
    pyg.disable()


@pytest.fixture
def fused_at_any_size(monkeypatch):
    monkeypatch.setattr(pyg._fusion, "FEWEST_ELEMENTS", {"cpu": 0, "cuda": 0})
