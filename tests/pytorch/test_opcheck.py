"""PyTorch's own check of each operator's schema, fake kernel and derivative."""

import re

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from tests.support import forms, programs, samples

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


class OperatorCalls(TorchFunctionMode):
    """The calls of our public operators, with copies of the arguments as they were."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, op, types, args=(), kwargs=None):
        if re.match("torch_tileops.[^_]", str(op)):
            first, *rest = tree_map_only(torch.Tensor, as_leaf, args)
            if op._schema.is_mutable:  # A leaf may not change in place.
                first = first.detach()
            self.calls.append((op, (first, *rest), kwargs))
        return op(*args, **(kwargs or {}))


def as_leaf(tensor):
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


@pytest.mark.parametrize("sample", samples.SIZED, ids=lambda sample: sample.name)
def test_the_operator_behind_each_sample(device, sample):
    mode = OperatorCalls()

    def recorded(*args, **kwargs):
        with mode:
            return sample.op(*args, **kwargs)

    sample.call(recorded, samples.Operands(*programs.inputs(device)))
    assert mode.calls
    for call in mode.calls:
        assert set(torch.library.opcheck(*call).values()) == {"SUCCESS"}
