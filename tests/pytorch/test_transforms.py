"""opcheck and torch.func."""

import pytest
import torch

import torch_tileops
from tests.support import forms, programs, reference
from torch_tileops import bincount, gather, scatter, scatter_reduce, scatter_reduce_

pytestmark = pytest.mark.backends("cpu", "cuda")
ops = torch.ops.torch_tileops


@pytest.mark.parametrize(
    ("name", "reduce"),
    [
        ("rows", "sum"),
        ("batched", "mean"),
        ("elements", "prod"),
        ("grid", "amax"),
    ],
)
def test_opcheck(device, name, reduce):
    form = forms.COMMON[name]
    index = form.make_index(device)
    is_tuple = isinstance(index, tuple)
    parts, sizes = (list(index), list(form.bins)) if is_tuple else ([index], [form.bins])
    src = torch.rand(form.src, device=device, requires_grad=True)
    input = torch.rand(form.target, device=device, requires_grad=True)
    into = (form.dim, parts, src, reduce, is_tuple)
    for op, arguments in [
        (ops.scatter, (src, parts, form.dim, sizes, reduce, is_tuple)),
        (ops.scatter_reduce, (input, *into)),
        (ops.scatter_reduce_, (input.detach(), *into)),
        (ops.gather, (input, form.dim, parts, is_tuple)),
        (ops.bincount, (parts, sizes)),
    ]:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_opcheck_of_plans_messages_and_statistics(device):
    index = torch.tensor([2, 0, 2, 1], dtype=torch.int8, device=device)
    src, weight = (torch.rand(shape, device=device, requires_grad=True) for shape in ((4, 3), (4,)))
    plan = list(ops.plan(index, 3))
    options = "amax", None, None, "raise", None, plan, [], [], False
    calls = [
        (ops.plan, (index, 3), {}),
        (ops.plan_from_offsets, (plan[1], 4), {}),
        (ops.scatter_messages, (src, [index], [index], weight, 0, [3], *options), {}),
    ]
    for name in ("max", "min", "softmax", "log_softmax", "logsumexp", "var", "std"):
        calls.append((getattr(ops, f"scatter_{name}"), (src, [index], 0, [3]), {"plan": plan}))
    for op, arguments, keywords in calls:
        assert set(torch.library.opcheck(op.default, arguments, keywords).values()) == {"SUCCESS"}


def test_opcheck_of_the_ops_without_a_tensor_result(device):
    index = torch.tensor([0, 4], device=device)
    for op, arguments in [(ops.infer_dim_size, (index,)), (ops.synchronize, (device,))]:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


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


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_func_transforms_agree_with_autograd(device, reduce):
    index = torch.tensor([0, 2, 0, 2, 2], dtype=torch.int8, device=device)
    x = torch.rand(5, dtype=torch.float64, device=device) + 0.5

    def loss(x):
        bins = scatter_reduce_(scatter(x, index, 0, 3, reduce) + 1, 0, index, x * x, reduce)
        return gather(bins, 0, index).square().sum()

    gradient = torch.autograd.functional.jacobian(loss, x)
    for transform in (torch.func.grad, torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(transform(loss)(x), gradient)
    hessian = torch.autograd.functional.hessian(loss, x)
    torch.testing.assert_close(torch.func.hessian(loss)(x), hessian)
    torch.testing.assert_close(torch.func.jacfwd(torch.func.jacfwd(loss))(x), hessian)


def flat_loss(program, index):
    def loss(x, table):
        return sum(r.sin().sum() for r in program(x, index, table) if r.is_floating_point())

    return loss


@programs.over(programs.ALL)
def test_every_op_under_every_derivative_transform(device, program):
    x, index, table = programs.inputs(device, 7, 3)
    index[0] = 2
    inputs = x.detach().double(), table.detach().double()
    loss, both = flat_loss(program, index), (0, 1)
    gradients = torch.autograd.functional.jacobian(loss, inputs)
    for transform in (torch.func.grad, torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(transform(loss, both)(*inputs), gradients)
    slope = sum((g * i).sum() for g, i in zip(gradients, inputs, strict=True))
    torch.testing.assert_close(torch.func.jvp(loss, inputs, inputs)[1], slope)
    hessian = torch.autograd.functional.hessian(loss, inputs)
    torch.testing.assert_close(torch.func.hessian(loss, both)(*inputs), hessian)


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


def test_functionalize_refuses_a_change_in_place(device):
    def update(x, index):
        return scatter_reduce_(x.clone(), 0, index, x, "sum")

    x, index = torch.ones(2, device=device), torch.zeros(2, dtype=torch.int8, device=device)
    assert torch.func.functionalize(scatter)(x, index).tolist() == [2]
    with pytest.raises(RuntimeError, match="functionaliz"):
        torch.func.functionalize(update)(x, index)
