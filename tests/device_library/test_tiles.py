"""The device library's tiles, arithmetic and launch indices, through tests/kernels."""

import itertools

import pytest
import torch

from tests.support.kernel_types import INTEGERS, wrapped
from tests.support.reference import short_name

pytestmark = [pytest.mark.backends("cuda", "wave32", "wave64"), pytest.mark.sanitized]


def exact_results(a, b, bits):
    """In Python's unbounded integers, in the order of integers_kernel."""
    d = b or 1
    truncated = abs(a) // abs(d) * (1 if (a < 0) == (d < 0) else -1)
    count = b if 0 <= b < bits else bits
    return [
        *(a + b, a - b, a * b, truncated, truncated, a // d, -(-a // d), a - truncated * d, a % d),
        *(a * b >> bits, a << count, a >> count, a % 2**bits >> count),
        *(min(a, b), max(a, b), (a & b) ^ (a | 5), a < b, a <= b, a > b, a >= b, a == b),
        *(100 - a, a % 7, -(-100 // d), 0, a > -1, a < 300),
    ]


@pytest.mark.backends("cuda", "wave32")
@pytest.mark.parametrize("dtype", INTEGERS, ids=short_name)
def test_integer_arithmetic_at_every_byte_and_at_the_edges(call, device, dtype):
    info = torch.iinfo(dtype)
    centres = [
        0,
        info.bits,
        100,
        300,
        2 ** (info.bits // 2),
        info.max // 3,
        info.max // 2,
        info.max,
    ]
    near = {sign * (c + step) for c in centres for step in range(-2, 3) for sign in (1, -1)}
    values = sorted({wrapped(value, dtype) for value in (range(256) if info.bits == 8 else near)})
    pairs = list(itertools.product(values, values))
    expected = [[wrapped(r, dtype) for r in exact_results(*pair, info.bits)] for pair in pairs]

    left, right = torch.tensor(pairs, dtype=dtype).T.contiguous().to(device)
    results = torch.zeros(len(expected[0]), len(pairs), dtype=dtype, device=device)
    call("run_integers", INTEGERS.index(dtype), left, right, results, len(pairs))
    for pair, actual, wanted in zip(pairs, results.cpu().T.tolist(), expected, strict=True):
        assert actual == wanted, pair


def test_float_arithmetic_broadcasting_and_map(call, device):
    values, results = torch.rand(5, device=device) + 1, torch.zeros(4, 2, 3, device=device)
    call("run_floats", values, results)
    product = values[:2, None] * values[2:]
    places = torch.arange(6, device=device).view(2, 3)
    torch.testing.assert_close(
        results, torch.stack([product, 2 / product, product**1.5, product * places])
    )


@pytest.mark.parametrize("step", [(2, 3), (1, 2)])
def test_tiles_that_overlap_and_hang_over_every_edge(call, device, step):
    source = torch.randint(1, 99, (5, 7)).float()
    tile_index = torch.tensor(
        [*itertools.product([-128, *range(-2, 6), 127], repeat=2)], dtype=torch.int8
    )
    expected_tiles, expected_sums = torch.full((len(tile_index), 2, 3), -1.0), torch.zeros(5, 7)
    for (tile, (i, j)), y, x in itertools.product(
        enumerate(tile_index.tolist()), range(2), range(3)
    ):
        row, column = i * step[0] + y, j * step[1] + x
        if 0 <= row < 5 and 0 <= column < 7:
            expected_tiles[tile, y, x] = source[row, column]
            expected_sums[row, column] += source[row, column]

    sums, tiles = torch.zeros(7, 5, device=device), torch.zeros_like(expected_tiles, device=device)
    arguments = source.to(device), sums, len(tile_index), tile_index.to(device), int(step == (1, 2))
    call("run_tile_space", 5, 7, *arguments, tiles)
    assert torch.equal(tiles.cpu(), expected_tiles)
    assert torch.equal(sums.cpu().T, expected_sums)


@pytest.mark.backends("cuda")
@pytest.mark.parametrize(
    ("threads", "blocks"),
    [
        ((1, 1, 1), (1, 1, 1)),
        ((1024, 1, 1), (1, 65535, 1)),
        ((1, 1024, 1), (1, 1, 65535)),
        ((1, 1, 64), (3, 2, 1)),
        ((1, 1, 1), (2**31 - 1, 1, 1)),
    ],
)
def test_the_smallest_and_largest_launches_see_their_own_indices(call, device, threads, blocks):
    seen = torch.full((2, 4, 3), -1, dtype=torch.int32, device=device)
    call("run_ends", *threads, *blocks, seen)
    sizes = torch.tensor([threads, blocks], dtype=torch.int32)
    assert torch.equal(seen.cpu()[:, 1::2], sizes.expand(2, 2, 3))
    assert torch.equal(seen.cpu()[:, 0::2], torch.stack([0 * sizes, sizes - 1]))
