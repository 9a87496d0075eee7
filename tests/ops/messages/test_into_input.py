"""scatter_reduce with src_index and weight, and with a number as src."""

import re

import pytest
import torch

from benchmarks.timing import workspace_bytes
from tests.ops.messages.calls import FORMS, make, messages_of
from tests.support import forms, reference
from tests.support.derivatives import check_derivatives
from tests.support.reference import assert_matches, random_values
from torch_tileops import gather, scatter_reduce, scatter_reduce_

pytestmark = pytest.mark.sanitized

WAYS = [(reduce, own) for reduce in ("sum", "mean", "amax") for own in (True, False)]
WAYS += [("sub", True), ("amin", True)]


def prepare(form, device, edges, dtype, reduce, include_self):
    src, index, dim, sources, weight = make(form, device, edges, dtype)
    messages, kept = messages_of(src, index, dim, sources, weight)
    dim %= src.dim()
    input = random_values((*messages.shape[:dim], 5, *messages.shape[dim + 1 :]), dtype, device)
    expected = reference.scatter_reduce(input.double(), dim, kept, messages, reduce, include_self)

    def call(op, input, src, weight=None):
        options = {"include_self": include_self, "out_of_range": "skip"}
        return op(input, dim, index, src, reduce, src_index=sources, weight=weight, **options)

    return call, (input, src, *([] if weight is None else [weight])), expected.to(dtype)


@pytest.mark.parametrize(("reduce", "include_self"), WAYS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form(device, form, reduce, include_self):
    call, operands, expected = prepare(form, device, 300, torch.float32, reduce, include_self)
    assert_matches(call(scatter_reduce, *operands), expected)
    assert call(scatter_reduce_, *operands) is operands[0]
    assert_matches(operands[0], expected)


@pytest.mark.parametrize(("reduce", "include_self"), WAYS)
@pytest.mark.parametrize("op", [scatter_reduce, scatter_reduce_], ids=["copy", "in_place"])
def test_derivatives(device, op, reduce, include_self):
    call, operands, _ = prepare("rows", device, 7, torch.float64, reduce, include_self)
    operands = (operand.requires_grad_() for operand in operands)
    check_derivatives(lambda input, *rest: call(op, input.clone(), *rest).square(), *operands)


def test_input_ties_with_messages(device):
    input, src = (torch.tensor([2.0, 1], device=device, requires_grad=True) for _ in range(2))
    zeros = torch.zeros(2, dtype=torch.int8, device=device)
    scatter_reduce(input, 0, zeros, src, "amax", src_index=zeros).sum().backward()
    assert input.grad.tolist() == pytest.approx([1 / 3, 1])
    assert src.grad.tolist() == pytest.approx([2 / 3, 0])


def test_a_sparse_update_needs_no_temporary(device):
    table, rows = torch.zeros(2**16, 256, device=device), torch.ones(2000, 256, device=device)
    ids = torch.arange(2000, device=device) % 1000 * 60

    def step():
        return scatter_reduce_(table, 0, ids, rows, "sum", weight=-0.25)[:0]

    assert workspace_bytes(step, device) < rows.nbytes / 8
    assert (table[ids] == -0.5).all()
    assert table.sum() == -0.25 * rows.numel()


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "amax"])
@pytest.mark.parametrize("form", forms.COMMON.values(), ids=forms.COMMON)
def test_every_entry_brings_a_number(device, form, reduce):
    input, index = random_values(form.target, torch.float64, device), form.make_index(device)
    entries = torch.full_like(gather(input, form.dim, index), 1.5)
    expected = reference.scatter_reduce(input, form.dim, index, entries, reduce, True)
    assert_matches(scatter_reduce(input, form.dim, index, 1.5, reduce), expected)
    number = torch.tensor(1.5, dtype=torch.float64, device=device)
    assert_matches(scatter_reduce_(input.clone(), form.dim, index, number, reduce), expected)
    if reduce != "amax":
        check_derivatives(
            lambda x: scatter_reduce(input, form.dim, index, x, reduce), number.requires_grad_()
        )


def test_a_number_with_a_weight(device):
    index, weight = torch.tensor([1, 1], device=device), torch.tensor([1.0, 2], device=device)
    assert scatter_reduce(weight * 0, 0, index, 2, "sum", weight=weight).tolist() == [0, 6]


INPUT, EDGES = torch.ones(3, 4), torch.tensor([0, 1, 1, 2])
REFUSALS = [
    ({"reduce": "div"}, ValueError, "with src_index or weight, reduce must be"),
    ({"src": torch.ones(3, 5)}, ValueError, "input must have shape [3, 5] for src of shape [3, 5]"),
    ({"src": torch.ones(3, 4).double()}, TypeError, "src must have the type of input"),
    ({"src": "1"}, TypeError, "src must be a tensor or a number"),
    ({"src": INPUT}, ValueError, "must not overlap src"),
    ({"weight": INPUT[0]}, ValueError, "must not overlap weight"),
    ({"dim": -3}, ValueError, "dim must be an axis of src and input"),
    ({"input": INPUT.char(), "src": 300, "src_index": None}, ValueError, "src"),
]


@pytest.mark.parametrize(("change", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(change, error, message):
    call = {"input": INPUT, "dim": 0, "index": EDGES, "src": INPUT + 1, "reduce": "sum"}
    with pytest.raises(error, match=re.escape(message)):
        scatter_reduce_(**call | {"src_index": EDGES} | change)


@pytest.mark.backends("cpu")
def test_a_bad_source_leaves_the_input_alone(device):
    input = torch.zeros(3)
    with pytest.raises(IndexError, match="src_index 2"):
        scatter_reduce_(input, 0, EDGES, torch.ones(2), "sum", src_index=EDGES)
    assert not input.any()
