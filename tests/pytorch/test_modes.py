"""Autocast, inference mode, meta tensors and activation checkpointing."""

import functools

import pytest
import torch
from torch.utils import checkpoint

import torch_tileops as t
from tests.support import programs
from tests.support.programs import assert_same, with_gradients

pytestmark = pytest.mark.backends("cpu", "cuda")
HALVES = [torch.float16, torch.bfloat16]


@pytest.mark.parametrize("half", HALVES)
def test_autocast_widens_what_it_widens_in_stock_ops(device, half):
    def model(x, index, table, widen=lambda x: x, for_softmax=lambda x: x):
        rows = x.to(half) @ table[:4].to(half)
        return (
            t.scatter_reduce(table, 0, index, widen(rows), "amax"),
            t.scatter_reduce(widen(table.to(half)), 0, index, x, "sum"),
            t.scatter(t.scatter_softmax(for_softmax(rows), index) * rows, index),
            t.scatter_log_softmax(for_softmax(rows), index),
            t.scatter_logsumexp(for_softmax(rows), index).clamp_min(-9),
        )

    with torch.autocast(device.type, half):
        stock = torch.ones(1, dtype=half, device=device).softmax(0).dtype
    by_hand = functools.partial(model, widen=torch.Tensor.float, for_softmax=lambda x: x.to(stock))
    inputs = programs.inputs(device)
    automatic = torch.autocast(device.type, half)(model)
    for function in automatic, torch.compile(automatic, fullgraph=True, backend="aot_eager"):
        assert_same(with_gradients(function, *inputs), with_gradients(by_hand, *inputs))


def test_a_gpus_autocast_gives_the_softmax_family_in_float32():
    with torch._subclasses.FakeTensorMode():
        x, index = (torch.zeros(3, dtype=d, device="cuda") for d in (torch.float16, torch.int8))
        torch.set_autocast_enabled("cuda", True)  # torch.autocast declines without a GPU
        try:
            family = t.scatter_softmax, t.scatter_log_softmax, t.scatter_logsumexp
            assert {op(x, index, 0, 2).dtype for op in family} == {torch.float32}
        finally:
            torch.set_autocast_enabled("cuda", False)


@pytest.mark.parametrize("dtype", [*HALVES, torch.float64, torch.int16])
def test_autocast_leaves_the_rest_alone(device, dtype):
    x, index, table = programs.inputs(device)
    x, table = x.to(dtype), table.to(dtype)

    def calls():
        into = t.scatter_reduce(table, 0, index, x, "sum")
        return t.scatter(x, index), t.scatter_max(x, index)[0], t.gather(table, 0, index), into

    with torch.autocast(device.type, torch.bfloat16):
        found = calls()
    torch.testing.assert_close(found, calls())


@programs.over(programs.ALL)
def test_inference_mode(device, program):
    inputs = programs.inputs(device)
    with torch.inference_mode():
        from_normal, from_inference = program(*inputs), program(*(i.clone() for i in inputs))
    assert all(result.is_inference() and not result.requires_grad for result in from_normal)
    assert_same(from_normal, program(*inputs))
    assert_same(from_inference, from_normal)


def test_an_inference_tensor_cannot_change_afterwards(device):
    x, index, table = programs.inputs(device)
    with torch.inference_mode():
        frozen = table.clone()
    with torch.no_grad():
        with pytest.raises(RuntimeError, match="inference tensor"):
            t.scatter_reduce_(frozen, 0, index, x, "sum")
        with pytest.raises(RuntimeError, match="inference tensor"):
            t.atomic_add(frozen, (index, 0), 1)
    assert torch.equal(frozen, table)


@programs.over(programs.SIZED)
def test_meta_tensors_get_shapes_types_and_gradients(device, program):
    found, expected = (with_gradients(program, *programs.inputs(d)) for d in ("meta", device))
    assert all(result.is_meta for result in found)
    assert [(r.shape, r.dtype) for r in found] == [(r.shape, r.dtype) for r in expected]


def test_a_meta_index_has_no_size_to_infer():
    with pytest.raises(ValueError, match="dim_size must be given"):
        t.bincount(torch.zeros(3, dtype=torch.int8, device="meta"))


KEEPING_SCATTERS = functools.partial(
    checkpoint.create_selective_checkpoint_contexts,
    [torch.ops.torch_tileops.scatter_messages.default, torch.ops.torch_tileops.plan.default],
)


@pytest.mark.parametrize(
    "options",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {"use_reentrant": False, "context_fn": KEEPING_SCATTERS},
    ],
    ids=["reentrant", "plain", "selective"],
)
@programs.over(programs.ALL)
def test_checkpointing(device, program, options):
    gradients = []
    x, index, table = programs.inputs(device)
    for function in program, functools.partial(checkpoint.checkpoint, program, **options):
        x.grad, table.grad = torch.zeros_like(x), torch.zeros_like(table)
        sum(r.sin().sum() for r in function(x, index, table) if r.is_floating_point()).backward()
        gradients.append((x.grad, table.grad))
    assert_same(*gradients)
