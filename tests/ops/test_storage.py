"""Operands whose memory is gone, as a parameter's is between its uses in sharded training."""

import re
from types import SimpleNamespace

import pytest
import torch
from torch.autograd import forward_ad

import torch_tileops as t

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.newest]
ops = torch.ops.torch_tileops


def operands(device):
    def numbers(*values):
        return torch.tensor(values, device=device)

    return SimpleNamespace(
        x=numbers(1.0, 2, 4),
        y=numbers(3.0, 5, 7),
        z=numbers(6.0, 8, 9),
        i=numbers(0, 0, 2),
        j=numbers(0, 1, 2),
        offsets=numbers(0, 2, 2, 3),
        mask=numbers(True, False, True),
    )


def statistic(name):
    return lambda a: getattr(t, f"scatter_{name}")(a.x, a.i, 0, 3), {"x": "src", "i": "index"}


# Each call, and what it names its operands.
CALLS = {
    "scatter": (lambda a: t.scatter(a.x, a.i, 0, 3, "amax"), {"x": "src", "i": "index"}),
    "inferred": (lambda a: t.scatter(a.x, a.i), {"x": "src", "i": "index"}),
    "pair": (lambda a: t.scatter(a.x, (a.i, a.j), 0, (3, 3)), {"i": "index[0]", "j": "index[1]"}),
    "planned": (
        lambda a: ops.scatter(a.x, [a.i], 0, [3], plan=[a.j, a.offsets]),
        {"i": "index", "j": "plan[0]", "offsets": "plan[1]"},
    ),
    "scatter_reduce": (
        lambda a: t.scatter_reduce(a.y, 0, a.i, a.x, "prod"),
        {"y": "input", "i": "index", "x": "src"},
    ),
    "scatter_reduce_": (
        lambda a: t.scatter_reduce_(a.y, 0, a.i, a.x, "amax"),
        {"y": "input", "i": "index", "x": "src"},
    ),
    "gather": (lambda a: t.gather(a.x, 0, a.i), {"x": "input", "i": "index"}),
    "bincount": (lambda a: t.bincount(a.i, 3), {"i": "index"}),
    "messages": (
        lambda a: t.scatter(a.x, a.i, 0, 3, src_index=a.j, weight=a.y),
        {"x": "src", "i": "index", "j": "src_index", "y": "weight"},
    ),
    "plan": (lambda a: t.plan(a.i, 3), {"i": "index"}),
    "plan_from_offsets": (lambda a: t.plan_from_offsets(a.offsets, 3), {"offsets": "offsets"}),
    "check": (
        lambda a: t.Plan(a.i, a.j, a.offsets).check(),
        {"i": "index", "j": "order", "offsets": "offsets"},
    ),
    "atomic": (
        lambda a: t.atomic_max(a.y, a.i, a.x, mask=a.mask),
        {"y": "target", "i": "index", "x": "value", "mask": "mask"},
    ),
    "cas": (
        lambda a: t.atomic_cas(a.y.detach(), a.i, a.z, a.x.detach()),
        {"y": "target", "z": "expected", "x": "desired"},
    ),
    "tiles": (
        lambda a: t.tile_atomic_min(a.y, 0, a.x),
        {"y": "target", "x": "tiles"},
    ),
    "gather_tiles": (lambda a: t.gather_tiles(a.x, a.i, 1), {"x": "source", "i": "tile_index"}),
} | {name: statistic(name) for name in ("max", "min", "softmax", "logsumexp", "var", "std")}


def refused(name):
    return pytest.raises(ValueError, match=rf"^{name} must have memory for its elements")


def differentiable(a):
    a.x, a.y = a.x.requires_grad_().clone(), a.y.requires_grad_().clone()
    return a


@pytest.mark.parametrize(("call", "names"), CALLS.values(), ids=CALLS)
def test_each_operand_is_named(device, call, names):
    for field, name in names.items():
        for a in operands(device), differentiable(operands(device)):
            storage = getattr(a, field).untyped_storage()
            for size in storage.nbytes() - 1, 0:
                storage.resize_(size)
                with refused(re.escape(name)):
                    call(a)


@pytest.mark.parametrize(
    ("call", "field"),
    [
        *(("scatter", field) for field in "xi"),
        *(("messages", field) for field in "xijy"),
        *((name, "x") for name in ("scatter_reduce_", "atomic", "tiles", "logsumexp", "std")),
        *((name, "i") for name in ("gather", "gather_tiles", "max", "softmax")),
    ],
)
def test_a_saved_operand_is_named_and_may_come_back(device, call, field):
    def run(a):
        result = CALLS[call][0](a)
        result = a.y if call in ("atomic", "tiles") else result[0] if call == "max" else result
        return lambda: torch.autograd.grad(result.square().sum(), a.x, retain_graph=True)

    a = differentiable(operands(device))
    backward, storage = run(a), getattr(a, field).untyped_storage()
    expected, copy = backward(), storage.clone()
    storage.resize_(0)
    with refused(rf"{CALLS[call][1][field]}, saved for TileOps\w+,"):
        backward()
    storage.resize_(copy.nbytes()).copy_(copy)
    torch.testing.assert_close(backward(), expected)


def test_operands_that_are_copied_before_a_kernel_sees_them(device):
    a = operands(device)
    half, conjugated = a.y.bfloat16(), a.y.cfloat().conj()
    mean = t.scatter(a.x.requires_grad_(), a.i, 0, 3, "mean")
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(a.y, a.z)
        for tensor in half, conjugated, a.z:
            tensor.untyped_storage().resize_(0)
        with refused("a tangent"):
            t.scatter(dual, a.i, 0, 3, "amax")
    with refused("src"), torch.autocast(device.type, torch.bfloat16):
        t.scatter_reduce(a.y, 0, a.i, half, "sum")
    with refused("src"):
        t.scatter(conjugated, a.i, 0, 3)
    with refused("the gradient for TileOpsScatterBackward"):
        mean.backward(a.z)


def test_only_the_elements_of_a_view_need_memory(device):
    a = operands(device)
    first, second, empty = a.x[:1].expand(3), a.x[1:2].expand(3), a.x[3:]
    a.x.untyped_storage().resize_(4)
    assert t.scatter(first, a.i).tolist() == [2, 0, 1]
    assert t.scatter(empty, a.i[:0], 0, 1).tolist() == [0]
    with refused("src"):
        t.scatter(second, a.i)


@pytest.mark.parametrize("name", ["scatter", "scatter_reduce", "gather", "messages", "cas", "std"])
def test_zero_tensors_need_none(device, name):
    lazy, plain = operands(device), operands(device)
    for field in "xi":
        like = getattr(plain, field).zero_()
        setattr(lazy, field, torch._efficientzerotensor(3, dtype=like.dtype, device=device))
    torch.testing.assert_close(CALLS[name][0](lazy)[0], CALLS[name][0](plain)[0])


def test_a_null_pointer_of_any_size_is_no_memory(device):
    storage = torch._efficientzerotensor(3, device=device).untyped_storage()
    with refused("src"):
        t.scatter(torch.empty(0, device=device).set_(storage, 0, (3,)), operands(device).i)
