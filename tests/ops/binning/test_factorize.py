"""factorize, against a dict."""

import re

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.reference import short_name
from torch_tileops import factorize

pytestmark = pytest.mark.sanitized

SIGNED = [torch.int8, torch.int16, torch.int32, torch.int64]
KEY_TYPES = [*SIGNED, torch.uint8, torch.uint16, torch.uint32, torch.uint64]


def check(keys, size=None):
    rows = [tuple(key) if keys.dim() == 2 else key for key in keys.tolist()]
    numbers = {}
    expected = [numbers.setdefault(row, len(numbers)) for row in rows]
    index, unique, count = factorize(keys, size)
    assert (index.dtype, unique.dtype, count.dtype) == (torch.int32, keys.dtype, torch.int64)
    assert index.tolist() == expected
    assert count.tolist() == len(numbers)
    zero = [0] * keys.shape[1] if keys.dim() == 2 else 0
    kept = [list(key) if keys.dim() == 2 else key for key in numbers]
    assert unique.tolist() == (kept if size is None else (kept + [zero] * size)[:size])


@pytest.mark.parametrize(
    "shape", [(0,), (1,), (3000,), (0, 3), (5, 0), (900, 1), (2000, 8)], ids=str
)
@pytest.mark.parametrize("dtype", KEY_TYPES, ids=short_name)
def test_every_type_and_shape(device, dtype, shape):
    highest = 2 if len(shape) == 2 and shape[1] > 1 else 100
    check(torch.randint(-highest, highest, shape).to(dtype).to(device))


@pytest.mark.parametrize("size", [0, 7, 50, 5000])
def test_a_size_cuts_or_pads_only_the_keys(device, guarded_memory, size):
    check(torch.randint(5, (700, 2), device=device), size)


def test_any_strides(device):
    keys = torch.randint(3, (4, 1001), dtype=torch.int16, device=device)
    for view in keys.T, keys[1, 1::2], keys[:1].T.expand(-1, 3), keys[0, :1].expand(9):
        check(view)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: n * 0,
        lambda n: n,
        lambda n: -n // 5000,
        lambda n: n << 40,
        lambda n: n % 3 + torch.iinfo(torch.int64).min,
        lambda n: torch.stack([n % 300, -(n % 300)], 1),
    ],
    ids=["one", "all_distinct", "runs", "high_bits", "lowest", "columns_cancel"],
)
def test_patterns_that_defeat_weak_hashes(device, make):
    check(make(torch.arange(40_000, device=device)))


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from([0, -1, 2**63 - 1, -(2**63)]) | st.integers(-50, 50), max_size=600))
def test_any_keys(device, keys):
    check(torch.tensor(keys, dtype=torch.int64, device=device))


def test_it_leaves_the_random_numbers_alone():
    before = torch.get_rng_state()
    factorize(torch.arange(3))
    assert torch.equal(torch.get_rng_state(), before)


KEYS = torch.zeros(4, 2, dtype=torch.int32)
REFUSALS = [
    ((KEYS.float(),), TypeError, "keys must be integers, but is torch.float32"),
    (([1, 2],), TypeError, "keys must be a tensor"),
    ((KEYS[None],), ValueError, "keys must have shape [N] or [N, K]"),
    ((KEYS[0, 0],), ValueError, "keys must have shape [N] or [N, K]"),
    ((KEYS.repeat(1, 5),), ValueError, "keys must have at most 8 columns, but has 10"),
    ((KEYS, -1), ValueError, "size must be 0 or more"),
    ((KEYS, 1.5), TypeError, "size must be an int"),
    ((KEYS.to("meta"),), ValueError, "size must be given for keys on the meta device"),
]


@pytest.mark.parametrize(("arguments", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=re.escape(message)):
        factorize(*arguments)
