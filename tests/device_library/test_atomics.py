"""The device library's atomics, through the kernels in tests/kernels."""

import collections
import operator

import pytest
import torch

from tests.support.kernel_types import ALL, FLOATS, INTEGERS, wrapped
from tests.support.reference import short_name

pytestmark = [pytest.mark.backends("cuda", "wave32", "wave64"), pytest.mark.sanitized]

UPDATES = {
    "add": operator.add,
    "min": min,
    "max": max,
    "xchg": lambda old, value: value,
    "cas": lambda old, value: value,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
LANES = 128  # of a block


def apply(call, op, target, index, values, mask=None, expected=None):
    """Runs the lanes, padded to whole blocks with ones that are masked off, and returns `old`."""

    def padded(tensor):
        padding = torch.zeros(-len(tensor) % LANES, dtype=tensor.dtype)
        return torch.cat([tensor, padding]).to(target.device)

    mask = torch.ones(len(index), dtype=torch.bool) if mask is None else mask
    lanes = [*map(padded, (index.char(), mask, values, values if expected is None else expected))]
    old = torch.empty_like(lanes[2])
    kind = list(UPDATES).index(op), ALL.index(target.dtype)
    call("run_atomics", *kind, target, len(target), target.stride(0), len(old), *lanes, old)
    return old[: len(index)].cpu()


def assert_some_order_explains(steps, first, last):
    """Steps from one value to the next form a single path exactly if it balances and connects."""
    arrivals = collections.Counter([first, *(after for _, after in steps)])
    assert arrivals == collections.Counter([last, *(before for before, _ in steps)])
    reached = {first}
    while more := {after for before, after in steps if before in reached} - reached:
        reached |= more
    assert reached == set(arrivals)


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize(
    ("op", "dtype"),
    [(op, t) for op in UPDATES for t in (INTEGERS if op in ("and", "or", "xor") else ALL)],
    ids=short_name,
)
def test_some_serial_order_explains_every_old_value(call, device, op, dtype, stride):
    def rounded(number):
        return (
            wrapped(number, dtype)
            if dtype in INTEGERS
            else torch.tensor(number, dtype=dtype).item()
        )

    def numbers(count):
        spread = 2 if op == "cas" else 100
        drawn = torch.randint(-spread, spread, (count,)).tolist()
        return torch.tensor([*map(rounded, drawn)], dtype=dtype)

    before = numbers(24)
    index, mask = torch.randint(-1, 8, (1024,)), torch.rand(1024) < 0.9
    values, expected = numbers(1024), numbers(1024)
    storage = before.to(device, copy=True)
    old = apply(call, op, storage[1::stride][:7], index, values, mask, expected)

    steps = collections.defaultdict(list)
    lanes = (tensor.tolist() for tensor in (index, mask, values, expected, old))
    for cell, counts, value, wanted, found in zip(*lanes, strict=True):
        if counts and 0 <= cell < 7:
            stays = op == "cas" and found != wanted
            steps[1 + cell * stride].append(
                (found, found if stays else rounded(UPDATES[op](found, value)))
            )
        else:
            assert found == (wanted if op == "cas" else 0)
    for place, ends in enumerate(zip(before.tolist(), storage.tolist(), strict=True)):
        assert_some_order_explains(steps[place], *ends)


NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize("dtype", FLOATS, ids=short_name)
@pytest.mark.parametrize(
    ("op", "cell", "value", "expected", "result"),
    [
        ("max", -5, -0.0, 0, -0.0),
        ("max", -0.0, 0.0, 0, 0.0),
        ("max", 0.0, -0.0, 0, 0.0),
        ("min", 0.0, -0.0, 0, -0.0),
        ("min", -0.0, 0.0, 0, -0.0),
        ("max", INF, NAN, 0, NAN),
        ("min", NAN, -INF, 0, NAN),
        ("add", 1, 2, 0, 3),
        ("cas", NAN, 1, NAN, 1),
        ("cas", -0.0, 1, 0.0, -0.0),
    ],
)
def test_signed_zeros_and_nans(call, device, dtype, op, cell, value, expected, result):
    def tensor(*numbers):
        return torch.tensor(numbers, dtype=dtype)

    target = tensor(-0.0, cell).to(device)
    old = apply(call, op, target, torch.tensor([1]), tensor(value), expected=tensor(expected))
    # As text, since NaN equals nothing and -0.0 equals 0.0.
    assert str(target.tolist() + old.tolist()) == str(tensor(-0.0, result, cell).tolist())


def test_release_and_acquire_pass_a_message_along(call, device):
    blocks = 2000
    tickets, totals = (torch.zeros(n, dtype=torch.int32, device=device) for n in (1, blocks + 1))
    ready = torch.zeros(blocks + 4, dtype=torch.uint8, device=device)
    call("run_relay", blocks, tickets, ready, totals)
    assert totals[1:].tolist() == torch.arange(blocks).cumsum(0).tolist()
