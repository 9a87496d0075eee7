"""scatter with src_index and weight, against messages that are stored."""

import math
import re

import pytest
import torch

from tests.support import reference
from tests.support.derivatives import check_derivatives
from tests.support.reference import assert_matches, random_index, random_values, short_name
from tests.support.strategies import forced
from torch_tileops import plan, scatter, synchronize

REDUCTIONS = ["sum", "mean", "amax", "amin"]
# The shape of src, dim, the parts of src_index, and the axes of weight after its first.
FORMS = {
    "scalars": ((6,), 0, 1, ()),
    "rows": ((6, 8), 0, 1, ()),
    "heads": ((6, 2, 4), 0, 1, (2,)),
    "elements": ((6, 4), 0, 1, (4,)),
    "middle": ((2, 6, 3, 2), -3, 1, (3,)),
    "last": ((3, 6), 1, 1, ()),
    "pairs": ((2, 3, 4, 4), 1, 2, ()),
    "no_weight": ((6, 4), 0, 1, None),
    "own_slices": ((None, 2, 4), 0, 0, (2,)),
}


def make(form, device, edges, dtype=torch.float64):
    shape, dim, parts, heads = FORMS[form]
    src = random_values([size or edges for size in shape], dtype, device)
    sizes = src.shape[dim:][:parts]
    sources = tuple(random_index((edges,), -1, n + 1, torch.int8, device) for n in sizes)
    index = random_index((edges,), -1, 4, torch.int16, device)
    weight = None if heads is None else torch.randn(edges, *heads, device=device).double()
    return src, index, dim, (sources if parts > 1 else sources[0]) if parts else None, weight


def stored(src, index, dim, sources, weight, reduce, dtype=None):
    dim %= src.dim()
    wide = torch.float64 if src.is_floating_point() else src.dtype
    messages, index = src.to(wide), index.cpu()
    if sources is not None:
        parts = sources if isinstance(sources, tuple) else (sources,)
        messages = reference.gather(messages, dim, parts)
        has_source = reference.gather(torch.ones(src.shape[dim:][: len(parts)]), 0, parts) > 0
        index = torch.where(has_source, index, -1)
    if weight is not None:
        trailing = messages.dim() - dim - weight.dim()
        messages = messages.cpu() * weight.cpu().double()[(..., *[None] * trailing)]
    return reference.scatter(messages, index, dim, 5, reduce, 1).to(dtype or src.dtype)


def fused(src, index, dim, sources, weight, reduce, **options):
    options |= {"src_index": sources, "weight": weight, "fill_value": 1, "out_of_range": "skip"}
    return scatter(src, index, dim, 5, reduce, **options)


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
    with forced("partition"):
        assert_matches(fused(*arguments, reduce), stored(*arguments, reduce))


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


def test_a_source_with_no_rows(device):
    index = torch.tensor([0, 1], device=device)
    assert (fused(torch.ones(0, 2, device=device), index, 0, index, None, "mean") == 1).all()


def as_function(form, reduce, device, with_plans=False):
    src, index, dim, sources, weight = make(form, device, 9)
    if with_plans:
        index = plan(index, 5, out_of_range="skip")
        sources = plan(sources, src.shape[dim], out_of_range="skip")

    def function(src, weight=None):
        return fused(src, index, dim, sources, weight, reduce).square()

    return function, tuple(x.requires_grad_() for x in (src, weight) if x is not None)


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
@pytest.mark.parametrize("form", FORMS)
def test_derivatives_in_both_modes_and_to_second_order(device, form, reduce):
    function, inputs = as_function(form, reduce, device, with_plans=form == "heads")
    check_derivatives(function, *inputs)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("reduce", ["mean", "amin"])
@pytest.mark.parametrize("form", ["heads", "middle", "pairs", "own_slices"])
def test_torch_func(device, form, reduce):
    function, inputs = as_function(form, reduce, device, with_plans=form == "heads")
    expected = torch.autograd.functional.jacobian(function, inputs)
    torch.testing.assert_close(torch.func.jacrev(function, (0, 1))(*inputs), expected)
    torch.testing.assert_close(torch.func.jacfwd(function, (0, 1))(*inputs), expected)

    def loss(*inputs):
        return function(*inputs).sum()

    expected = torch.autograd.functional.hessian(loss, inputs)
    torch.testing.assert_close(torch.func.hessian(loss, (0, 1))(*inputs), expected)


@pytest.mark.parametrize("dtype", reference.FLOAT_TYPES[1:], ids=short_name)
@pytest.mark.parametrize("width", [1, 100, 600])
def test_gradients_of_wide_rows(device, width, dtype):
    src, weight = (torch.randint(-3, 4, shape).double() for shape in ((6, width), (50,)))
    sources, index = torch.randint(6, (2, 50))
    upstream = torch.randint(-1, 2, (6, width)).double()
    inputs = [x.to(device, dtype, copy=True).requires_grad_() for x in (src, weight)]
    result = scatter(
        inputs[0], index.to(device), 0, 6, src_index=sources.to(device), weight=inputs[1]
    )
    found = torch.autograd.grad(result, inputs, upstream.to(result))
    expected = reference.scatter(upstream[index] * weight[:, None], sources, 0, 6)
    assert_matches(found[0], expected.to(dtype))
    assert_matches(found[1], (src[sources] * upstream[index]).sum(1).to(dtype))


def test_ties_split_evenly_and_losers_get_nothing(device):
    src = torch.tensor([1.0, 2.0, -math.inf, math.nan], device=device, requires_grad=True)
    weight = torch.tensor([4.0, 2.0, 1.0, 1.0], device=device, requires_grad=True)
    index = torch.tensor([0, 0, 0, -1], device=device)
    fused(src, index, 0, torch.arange(4, device=device), weight, "amax").sum().backward()
    assert (src.grad.tolist(), weight.grad.tolist()) == ([2, 1, 0, 0], [0.5, 1, 0, 0])


def test_only_indices_and_operands_are_saved(device):
    src, index, dim, sources, weight = make("rows", device, 500)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        fused(src.requires_grad_(), index, dim, sources, weight, "mean")
    assert {x.data_ptr() for x in saved} == {x.data_ptr() for x in (index, sources, weight)}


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
    ({"weight": torch.ones(())}, ValueError, "but has shape []"),
    ({"weight": EDGES}, TypeError, "weight must be a float tensor"),
    ({"weight": 2.0}, TypeError, "weight must be a tensor"),
    ({"weight": torch.ones(4), "src": SRC.int()}, TypeError, "weight needs a float src"),
    ({"weight": torch.ones(4), "src_index": None}, ValueError, "index must have shape [3]"),
    ({"weight": torch.ones(4, device="meta")}, ValueError, "weight must be on the device of src"),
]


@pytest.mark.parametrize(("change", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(change, error, message):
    with pytest.raises(error, match=re.escape(message)):
        scatter(**{"src": SRC, "index": EDGES, "dim_size": 3, "src_index": EDGES} | change)
