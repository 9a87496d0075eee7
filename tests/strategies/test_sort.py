"""The sort behind plans and fixed orders, against PyTorch's stable one."""

import pytest
import torch

from tests.support.strategies import forced
from torch_tileops import atomic_add, plan

pytestmark = pytest.mark.sanitized


def assert_groups(index, bins):
    made, (keys, order) = plan(index, bins), index.sort(stable=True)
    assert torch.equal(made.order.long(), order)
    edges = torch.arange(bins + 1, device=index.device)
    assert torch.equal(made.offsets.long(), torch.searchsorted(keys, edges))


@pytest.mark.parametrize("bits", [1, 8, 9, 16, 17, 18, 19, 25])
def test_bins_of_any_number_of_bits(device, bits):
    if bits > 20 and device.type == "cpu":
        pytest.skip("an emulated search for so many offsets takes minutes")
    bins = min(2 ** (bits - 1) + 3, 2**bits - 1)
    assert_groups(torch.randint(bins, (30_000,), device=device, dtype=torch.int32), bins)


@pytest.mark.parametrize("bins", [200, 3000], ids=["one_pass", "two_passes"])
@pytest.mark.parametrize("order", ["random", "rising", "falling"])
def test_many_tiles_to_a_block(device, order, bins):
    length = 5_000_011 if device.type == "cuda" else 80_021
    index = torch.randint(bins, (length,), device=device, dtype=torch.int16)
    if order != "random":
        index = index.sort(descending=order == "falling").values
    assert_groups(index, bins)


@pytest.mark.parametrize("length", [1, 2, 255, 256, 257, 1024, 1025, 2048, 4097])
def test_lengths_around_a_tile(device, length):
    index = torch.randint(511, (length,), device=device, dtype=torch.int16)
    assert_groups(index, 511)
    assert_groups(index.sort().values, 511)


@pytest.mark.parametrize("place", [1, 32, 64, 128, 256, 1024, 2048, 2999])
def test_one_entry_out_of_order_is_noticed(device, place):
    index = torch.arange(3000, device=device) // 2 + 1
    index[place] = index[place - 1] - 1
    assert_groups(index, 1501)


def test_keys_of_more_than_32_bits(device):
    """The memory between the elements is never touched."""
    words = torch.empty(2**30 + 1, dtype=torch.int32, device=device)
    words[:: 2**27] = 0
    choices = torch.randint(9, (900,), device=device)
    with forced("grouped"):
        old = atomic_add(words.view(torch.uint8), choices * 2**29, 1, deterministic=True)
    assert old.tolist() == [int((choices[:e] == c).sum()) for e, c in enumerate(choices)]
