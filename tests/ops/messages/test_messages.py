"""scatter with src_index and weight, against messages that are stored."""

import re

import pytest
import torch

from tests.ops.messages.calls import FORMS, fused, make, messages_of, stored
from tests.support import reference
from tests.support.derivatives import check_derivatives
from tests.support.reference import assert_matches, short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import plan, scatter, synchronize

pytestmark = pytest.mark.sanitized

REDUCTIONS = ["sum", "mean", "amax", "amin"]


@pytest.mark.parametrize("edges", [0, 1, 3000])
@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form(device, form, reduce, edges):
    arguments = make(form, device, edges, torch.float32)
    assert_matches(fused(*arguments, reduce), stored(*arguments, reduce))


@pytest.mark.parametrize("reduce", ["mean", "amax"])
@pytest.mark.parametrize("form", FORMS)
def test_slabs_of_columns(device, form, reduce):
    arguments = make(form, device, 700, torch.float32)
    with forced("slabs"):
        assert_matches(fused(*arguments, reduce), stored(*arguments, reduce))


@pytest.mark.parametrize("dtype", reference.FLOAT_TYPES, ids=short_name)
@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"pairs"}))
def test_sums_without_a_sort(backend, device, form, dtype):
    *operands, weight = make(form, device, 3000, dtype)
    options = {"src_index": operands[3], "weight": weight, "out_of_range": "skip"}
    with forced("global"):
        found = scatter(*operands[:3], 5, **options)
        if backend != "cpu":
            assert last_strategy().startswith("global")
            scatter(*operands[:3], 5, **options, deterministic=True)
            assert last_strategy() == "grouped"
        elif form in ("scalars", "last"):
            assert last_strategy() == "cpu/direct"
    messages, index = messages_of(*operands, weight)
    assert_matches(found, reference.scatter(messages, index, operands[2], 5).to(dtype))


@pytest.mark.parametrize("dtype", reference.VALUE_TYPES, ids=short_name)
def test_every_type(device, dtype):
    src, index, dim, sources, weight = make("rows", device, 200, dtype)
    weights = [weight.half(), weight.float()] if dtype.is_floating_point else []
    for reduce in filter(lambda reduce: reference.takes(reduce, dtype), REDUCTIONS):
        for factor in [None, *weights]:
            arguments = src, index, dim, sources, factor, reduce
            assert_matches(fused(*arguments), stored(*arguments))


def test_a_wider_result_and_a_strided_source(device):
    src, *rest = make("rows", device, 200, torch.bfloat16)
    arguments = src.T.contiguous().T, *rest, "sum"
    assert_matches(fused(*arguments, dtype=torch.float32), stored(*arguments, torch.float32))


@pytest.mark.parametrize("shape", [None, (), (1,), (1, 2), (1, 1, 4)], ids=str)
def test_one_weight_for_all_edges(device, shape):
    src, index, dim, sources, _ = make("heads", device, 50)
    weight = 0.1 if shape is None else torch.rand(shape, dtype=torch.float64, device=device)
    spread = torch.as_tensor(weight, dtype=torch.float64).expand(50, *(shape or ())[1:])
    expected = stored(src, index, dim, sources, spread, "sum")
    assert_matches(fused(src, index, dim, sources, weight, "sum"), expected)
    if shape is not None:
        check_derivatives(
            lambda w: fused(src, index, dim, sources, w, "amax"), weight.requires_grad_()
        )


def test_a_source_with_no_rows(device):
    index = torch.tensor([0, 1], device=device)
    assert (fused(torch.ones(0, 2, device=device), index, 0, index, None, "mean") == 1).all()


@pytest.mark.backends("cuda")
def test_a_layer_over_120_million_edges_fits_12_gb(device):
    if torch.cuda.mem_get_info()[0] < 16e9:
        pytest.skip("needs 16 GB of free GPU memory")
    edges, nodes = 120_000_000, 2_400_000
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    index, sources = torch.randint(nodes, (2, edges), dtype=torch.int32, device=device)
    x, weight = (torch.ones(s, device=device, requires_grad=True) for s in ((nodes, 100), (edges,)))
    result = scatter(x, index, 0, nodes, src_index=sources, weight=weight)
    result.backward(torch.ones_like(result))
    peak = torch.cuda.max_memory_allocated() - before
    print(f"peak {peak / 1e9:.2f} GB")
    assert peak < 12e9
    assert (result == index.bincount(minlength=nodes)[:, None]).all()
    assert (x.grad == sources.bincount(minlength=nodes)[:, None]).all()
    assert (weight.grad == 100).all()


@pytest.mark.parametrize("sync", ["0", "1"])
def test_a_bad_source_is_named(device, monkeypatch, sync):
    monkeypatch.setenv("TORCH_TILEOPS_SYNC", sync)
    index = plan(torch.tensor([0, 1], device=device), 2)

    def call():
        scatter(torch.ones(3, device=device), index, src_index=torch.tensor([0, 3], device=device))
        synchronize()

    with pytest.raises(IndexError, match="src_index 3 at position 1 is out of range for size 3"):
        call()


SRC, EDGES = torch.ones(3, 2, 4), torch.tensor([0, 1, 1, 2])
REFUSALS = [
    ({"reduce": "prod"}, ValueError, "reduce must be 'sum', 'mean', 'amax' or 'amin'"),
    ({"index": EDGES.view(2, 2)}, ValueError, "index must be 1-D, but has shape [2, 2]"),
    ({"src_index": EDGES[:3]}, ValueError, "src_index must have the shape of index ([4])"),
    ({"src_index": EDGES.float()}, TypeError, "src_index must be int8"),
    ({"src_index": [0, 1]}, TypeError, "src_index[0] must be a tensor"),
    ({"src_index": (EDGES,) * 4}, ValueError, "needs 4 axes of src"),
    ({"weight": torch.ones(4, 4)}, ValueError, "weight must have the first axes of [4, 2, 4]"),
    ({"weight": torch.ones(2)}, ValueError, "or 1 for any of them, but has shape [2]"),
    ({"weight": EDGES}, TypeError, "weight must be a float tensor"),
    ({"weight": "2"}, TypeError, "weight must be a tensor or a number"),
    ({"weight": torch.ones(4), "src": SRC.int()}, TypeError, "weight needs a float src"),
    ({"weight": torch.ones(4), "src_index": None}, ValueError, "index must have shape [3]"),
    ({"weight": torch.ones(4, device="meta")}, ValueError, "weight must be on the device of src"),
]


@pytest.mark.parametrize(("change", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(change, error, message):
    with pytest.raises(error, match=re.escape(message)):
        scatter(**{"src": SRC, "index": EDGES, "dim_size": 3, "src_index": EDGES} | change)
