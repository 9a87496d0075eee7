"""Plans: making, using, storing and damaging them."""

import copy
import dataclasses
import io
import pickle
import re

import pytest
import torch

import torch_tileops
from tests.support import reference
from tests.support.reference import random_index, short_name
from tests.support.strategies import forced
from torch_tileops import Plan, bincount, gather, plan, plan_from_offsets, scatter, synchronize

pytestmark = [pytest.mark.sanitized, pytest.mark.newest]


def grouped(index, bins):
    return [[e for e, b in enumerate(index.tolist()) if b == number] for number in range(bins)]


def groups_of(made):
    order, offsets = made.order.tolist(), made.offsets.tolist()
    return [order[offsets[b] : offsets[b + 1]] for b in range(made.dim_size)]


@pytest.mark.parametrize(("length", "bins"), [(0, 3), (5, 0), (1, 1), (700, 9), (40_000, 130)])
@pytest.mark.parametrize("index_type", reference.INDEX_TYPES, ids=short_name)
def test_a_plan_groups_stably(device, index_type, length, bins):
    index = random_index((2 * length,), -2, bins + 2, index_type, device)[::2]
    made = plan(index, bins, out_of_range="skip")
    assert groups_of(made.check()) == grouped(index, bins)
    assert (made.dim_size, made.index.dtype, made.device) == (bins, index_type, device)


@pytest.mark.parametrize("family", [None, "grouped"])
@pytest.mark.parametrize(("shape", "dim"), [((300,), 0), ((300, 40), 0), ((2, 300, 3), -2)])
def test_it_stands_for_its_index_in_every_op(device, shape, dim, family):
    index = random_index((300,), -1, 8, torch.int8, device)
    made, original = plan(index, 7, out_of_range="skip"), index.clone()
    index.zero_()
    src = torch.randn(shape, device=device, dtype=torch.float64, requires_grad=True)
    input = scatter(src, original, dim, 7, out_of_range="skip").detach().requires_grad_()
    names = "scatter_max scatter_softmax scatter_log_softmax scatter_logsumexp scatter_std"

    def results(index, size, **options):
        found = [getattr(torch_tileops, n)(src, index, dim, size, **options) for n in names.split()]
        found = [found[0][0], *found[1:], gather(input, dim, index, fill_value=2, **options)]
        for reduce in reference.REDUCTIONS:
            found.append(scatter(src, index, dim, size, reduce, **options))
            found.append(torch_tileops.scatter_reduce(input, dim, index, src, reduce, **options))
        found.append(
            torch_tileops.scatter_reduce_(input.clone(), dim, index, src, "sub", **options)
        )
        loss = sum(x.nan_to_num(0, 0, 0).sin().sum() for x in found)
        return found, torch.autograd.grad(loss, (src, input)), bincount(index, size, **options)

    expected = results(original, 7, out_of_range="skip")
    with forced(family):
        torch.testing.assert_close(results(made, None), expected)


def test_making_one_reports_a_bad_index(device):
    with pytest.raises(IndexError, match="index 9 at position 1 is out of range for size 3"):
        plan(torch.tensor([0, 9], device=device), 3).check()
    assert plan(torch.tensor([0, 9], device=device), None).dim_size == 10


@pytest.mark.parametrize("dtype", reference.INDEX_TYPES, ids=short_name)
def test_offsets_leave_out_both_ends(device, dtype):
    made = plan_from_offsets(torch.tensor([1, 0, 3, 0, 3, 0, 6], device=device).to(dtype)[::2], 8)
    assert made.check().index.tolist() == [-1, 0, 0, 2, 2, 2, -1, -1]
    with forced("grouped"):
        assert scatter(2.0 ** torch.arange(8, device=device), made).tolist() == [6, 0, 56]
    assert plan_from_offsets(torch.tensor([0], device=device), 0).check().dim_size == 0


@pytest.mark.parametrize("sync", ["0", "1"])
@pytest.mark.parametrize(
    ("offsets", "fault"),
    [([0, 3, 2], "2 at position 2"), ([-1, 2], "-1 at position 0"), ([0, 2**32], "4294967296 at")],
)
def test_bad_offsets(device, monkeypatch, offsets, fault, sync):
    monkeypatch.setenv("TORCH_TILEOPS_SYNC", sync)
    with pytest.raises(
        IndexError, match=f"offsets must not decrease or leave 0..4, but holds {fault}"
    ):
        plan_from_offsets(torch.tensor(offsets, device=device), 4).check()


def collect_errors():
    try:
        synchronize()
    except IndexError as error:
        return str(error)
    return None


DAMAGES = {
    "huge": lambda t: t.fill_(2**31 - 1),
    "negative": lambda t: t.fill_(-(2**31)),
    "zero": lambda t: t.zero_(),
    "reversed": lambda t: t.copy_(t.flip(0)),
    "one_off": lambda t: t[len(t) // 2].add_(1),
}


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
@pytest.mark.parametrize("field", ["index", "order", "offsets"])
def test_a_damaged_plan_is_an_error(device, field, damage):
    made = plan(random_index((900,), 0, 4, torch.int32, device), 4)
    src = torch.rand(900, 32, device=device)
    damage(getattr(made, field))

    def call():
        scatter(src, made)
        synchronize()

    with pytest.raises(IndexError, match="a plan is damaged"):
        call()

    # The operators skip that check, as compiled code does. They must still stay in bounds.
    ops, tensors = torch.ops.torch_tileops, [made.order, made.offsets]
    with forced("grouped"):
        for unchecked in (
            lambda: ops.scatter(src, [made.index], 0, [4], "mean", plan=tensors),
            lambda: ops.scatter(src, [made.index], 0, [4], plan=tensors, exact=True),
            lambda: ops.gather(src[:4], 0, [made.index], plan=tensors),
        ):
            try:
                unchecked()
                error = collect_errors()
            except IndexError as caught:
                error = str(caught)
            assert error is None or "a plan is damaged" in error


MADE = plan(torch.tensor([0, 2, 2]), 3)
REFUSALS = [
    (lambda: scatter(torch.ones(4, 2), MADE), ValueError, "index must have shape [4]"),
    (lambda: scatter(torch.ones(1), MADE), ValueError, "has 3 entries, but the call has 1"),
    (lambda: scatter(torch.ones(3), MADE, 0, 4), ValueError, "has dim_size 3, but the call has 4"),
    (lambda: gather(torch.ones(5), 0, MADE), ValueError, "has dim_size 3, but the call has 5"),
    (lambda: bincount(MADE, 2), ValueError, "dim_size must be the plan's, 3, but is 2"),
    (lambda: scatter(torch.ones(4), MADE, src_index=MADE), ValueError, "plan for src_index has"),
    (lambda: scatter(torch.ones(3, device="meta"), MADE), ValueError, "on the device of src"),
    (lambda: dataclasses.replace(MADE, order=MADE.order[:2]).check(), ValueError, "is damaged"),
    (lambda: dataclasses.replace(MADE, order=MADE.order.float()).check(), ValueError, "is damaged"),
    (lambda: bincount(dataclasses.replace(MADE, offsets=None)), TypeError, "a plan's offsets must"),
    (lambda: plan((MADE.index,) * 2, 3), ValueError, "dim_size must have one size per part"),
    (lambda: plan(torch.zeros(2), 3), TypeError, "index must be int8"),
    (lambda: plan(MADE.index, -1), ValueError, "dim_size must be 0 or more"),
    (lambda: plan_from_offsets(MADE.offsets[:0], 3), ValueError, "offsets must be 1-D"),
    (lambda: plan_from_offsets(MADE.offsets.float(), 3), TypeError, "offsets must be int8"),
    (lambda: plan_from_offsets(MADE.offsets, -1), ValueError, "length must be 0 or more"),
    (lambda: MADE.to(torch.float32), TypeError, "device must be"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()


def test_it_is_stored_and_moved_whole(device):
    made = plan(torch.tensor([1, 7, 0, 1], dtype=torch.uint8), 2, out_of_range="skip").to(device)
    file = io.BytesIO()
    torch.save(made, file)
    file.seek(0)
    for loaded in (pickle.loads(pickle.dumps(made)), torch.load(file), copy.deepcopy(made)):
        assert scatter(torch.tensor([1, 2, 4, 8], device=device), loaded).tolist() == [4, 9]
        assert groups_of(loaded.to("cpu")) == [[2], [0, 3]]


def test_format_1_opens_and_a_later_one_is_refused():
    state = {"format": 1, "index": MADE.index, "order": MADE.order, "offsets": MADE.offsets}
    assert MADE.__getstate__() == state
    assert b"torch_tileops._" not in pickle.dumps(MADE)
    with pytest.raises(ValueError, match="stored in format 2"):
        Plan.__new__(Plan).__setstate__(state | {"format": 2})


def test_under_inference_mode(device):
    with torch.inference_mode():
        made = plan(torch.tensor([1, 1], device=device), 2)
        assert scatter(torch.ones(2, device=device), made).tolist() == [0, 2]


@pytest.mark.backends("cpu", "cuda")
def test_it_passes_through_torch_compile(device):
    def layer(x, edges, sources, weight):
        inner = plan(sources, x.shape[0])
        messages = scatter(x, edges, src_index=inner, weight=weight, reduce="mean")
        return torch_tileops.scatter_max(gather(messages, 0, edges), edges)[0].square().sum()

    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for nodes, count in ((5, 20), (8, 33)):
        x = torch.randn(nodes, 3, device=device, requires_grad=True)
        weight = torch.randn(count, device=device, requires_grad=True)
        targets, sources = (random_index((count,), 0, nodes, torch.int16, device) for _ in range(2))
        with torch._dynamo.config.patch(error_on_recompile=True):
            losses = [f(x, plan(targets, nodes), sources, weight) for f in (layer, compiled)]
        torch.testing.assert_close(*((y, *torch.autograd.grad(y, (x, weight))) for y in losses))
