"""torch.vmap, against a loop."""

import pytest
import torch

import torch_tileops
from tests.support import forms, programs
from tests.support.programs import flat_loss
from torch_tileops import bincount, gather, scatter, scatter_reduce, scatter_reduce_

pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.mark.parametrize("batched", ["values", "index", "both"])
@pytest.mark.parametrize("form", forms.COMMON.values(), ids=forms.COMMON)
def test_vmap_agrees_with_a_loop(device, form, batched):
    def everything(input, src, index):
        return (
            scatter(src, index, form.dim, form.bins, "mean"),
            scatter_reduce(input, form.dim, index, src, "amax"),
            gather(input, form.dim, index),
            bincount(index, form.bins),
        )

    def sample():
        values = (torch.randn(shape, device=device) for shape in (form.target, form.src))
        return (*values, form.make_index(device))

    def stacked(trees, axis):
        return torch.utils._pytree.tree_map(lambda *leaves: torch.stack(leaves, axis), *trees)

    values_axis, index_axis = (None if batched == other else -1 for other in ("index", "values"))
    axes = (values_axis, values_axis, index_axis)
    fixed = sample()
    samples = [
        tuple(f if axis is None else s for f, s, axis in zip(fixed, sample(), axes, strict=True))
        for _ in range(3)
    ]
    batch = zip(fixed, stacked(samples, -1), axes, strict=True)
    results = torch.vmap(everything, axes)(*(f if axis is None else b for f, b, axis in batch))
    torch.testing.assert_close(results, stacked([everything(*one) for one in samples], 0))


def test_vmap_in_place_and_beyond_a_narrow_index(device):
    index = torch.full((300, 2), 100, dtype=torch.int8, device=device)
    input, src = torch.zeros(300, 101, device=device), torch.rand(300, 2, device=device)
    torch.vmap(lambda *a: scatter_reduce_(a[0], 0, a[1], a[2], "sum"))(input, index, src)
    torch.testing.assert_close(input[:, 100], src.sum(1))
    assert torch.vmap(bincount)(index)[:, 100].tolist() == [2] * 300


@pytest.fixture
def no_vmap_fallback():
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)


@pytest.mark.usefixtures("no_vmap_fallback")
@pytest.mark.parametrize("length", [0, 7])
def test_vmap_makes_plans(device, length):
    def from_index(index, out_of_range="skip"):
        plan = torch_tileops.plan(index, 100, out_of_range=out_of_range)
        return plan.index, plan.order, plan.offsets

    def from_offsets(offsets):
        plan = torch_tileops.plan_from_offsets(offsets, length)
        return plan.index, plan.order, plan.offsets

    index = torch.randint(-9, 127, (length, 5), dtype=torch.int8, device=device)
    offsets = torch.randint(length + 1, (4, 5), dtype=torch.int8, device=device).sort(0).values
    for make, given in (from_index, index), (from_offsets, offsets):
        looped = tuple(map(torch.stack, zip(*map(make, given.T), strict=True)))
        torch.testing.assert_close(torch.vmap(make, 1)(given), looped)

    def count(*tensors):
        return torch_tileops.bincount(torch_tileops.Plan(*tensors))

    assert torch.equal(torch.vmap(count)(*looped), offsets.T.diff().long())
    for bad in [[0, length + 1], [1, 1]], [[0, 0], [-1, 0]], [[1, 0], [0, 0]]:
        with pytest.raises(IndexError):  # noqa: PT012
            torch.vmap(from_offsets)(torch.tensor(bad, device=device))
            torch_tileops.synchronize()
    with pytest.raises(IndexError, match="index 100"):  # noqa: PT012
        torch.vmap(from_index)(torch.tensor([[0], [100]], device=device), out_of_range="raise")
        torch_tileops.synchronize()


@pytest.mark.usefixtures("no_vmap_fallback")
@pytest.mark.parametrize("axes", [(0, None, 0), (None, 0, 0), (0, 0, 0)], ids=str)
@programs.over(programs.SIZED)
def test_every_op_has_a_vmap_rule_for_results_and_gradients(device, program, axes):
    def results_and_gradients(x, index, table):
        gradients = torch.func.grad(flat_loss(program, index), (0, 1))(x, table)
        return *program(x, index, table), *gradients

    samples = [programs.inputs(device) for _ in range(3)]
    columns = [[t.detach() for t in column] for column in zip(*samples, strict=True)]
    columns = [c if axis == 0 else c[:1] * 3 for c, axis in zip(columns, axes, strict=True)]
    batch = [torch.stack(c) if axis == 0 else c[0] for c, axis in zip(columns, axes, strict=True)]
    looped = map(torch.stack, zip(*map(results_and_gradients, *columns), strict=True))
    programs.assert_same(torch.vmap(results_and_gradients, axes)(*batch), looped)
