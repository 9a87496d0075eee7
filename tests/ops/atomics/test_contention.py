"""Two streams, or on the CPU two threads, after the same elements at once."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch

from tests.support.reference import short_name
from tests.support.strategies import forced
from torch_tileops import atomic_add, atomic_cas, atomic_xchg, tile_atomic_add

pytestmark = pytest.mark.backends("cpu", "cuda")
ROUNDS = 8


def at_once(device, work):
    """The results of work(turn), for ROUNDS turns on each side."""
    start = Barrier(2)

    def side(number):
        stream = torch.cuda.Stream() if device.type == "cuda" else None
        with torch.get_device_module(device).stream(stream):
            start.wait()
            if stream:
                torch.cuda._sleep(20_000_000)  # so that both have their calls queued
            return [work(number * ROUNDS + turn) for turn in range(ROUNDS)]

    torch.get_device_module(device).synchronize()
    with ThreadPoolExecutor(2) as pool:
        results = [result for half in pool.map(side, range(2)) for result in half]
    torch.get_device_module(device).synchronize()
    return results


@pytest.mark.parametrize("order", ["relaxed", "acq_rel"])
@pytest.mark.parametrize("family", ["table", "global", "grouped"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float32], ids=short_name)
def test_every_slot_is_handed_out_once(device, dtype, family, order):
    counts = torch.zeros(4, dtype=dtype, device=device)
    index = (torch.arange(2**17, device=device) % 4).char()
    with forced(family):
        slots = at_once(device, lambda _: atomic_add(counts, index, 1, memory_order=order))
    slots = torch.cat(slots).view(-1, 4)
    assert counts.tolist() == [len(slots)] * 4
    assert torch.equal(slots.T.sort().values.long().cpu(), torch.arange(len(slots)).expand(4, -1))


@pytest.mark.parametrize("family", ["table", "global", "grouped"])
def test_neighbouring_bytes_lose_no_update(device, family):
    counts = torch.zeros(4, dtype=torch.uint8, device=device)
    ones = torch.ones(30_001, dtype=torch.uint8, device=device)
    with forced(family):
        at_once(device, lambda turn: atomic_add(counts, ones * (turn % 4), 1))
    assert counts.tolist() == [30_001 * ROUNDS // 2 % 256] * 4


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("dtype", [torch.int16, torch.int32], ids=short_name)
def test_a_compare_and_swap_has_one_winner(device, dtype, deterministic):
    owner = torch.full((5000,), -1, dtype=dtype, device=device)
    index = torch.arange(5000, device=device).expand(30, -1)
    names = torch.arange(2 * ROUNDS * 30, dtype=dtype, device=device).view(-1, 30, 1)
    found = at_once(
        device, lambda turn: atomic_cas(owner, index, -1, names[turn], deterministic=deterministic)
    )
    has_won = torch.cat(found) == -1
    assert (has_won.sum(0) == 1).all()
    assert torch.equal(has_won.int().argmax(0), owner.long())


def test_an_exchange_loses_no_token(device):
    held = torch.zeros(1, dtype=torch.int32, device=device)
    tokens = torch.arange(1, 2**20 + 1, dtype=torch.int32, device=device)
    index = torch.zeros(2**20 // (2 * ROUNDS), dtype=torch.int8, device=device)
    found = at_once(device, lambda turn: atomic_xchg(held, index, tokens.chunk(2 * ROUNDS)[turn]))
    assert torch.equal(torch.cat([*found, held]).sort().values[1:], tokens)


@pytest.mark.parametrize("family", ["global", "grouped"])
@pytest.mark.parametrize("dtype", [torch.int16, torch.float32], ids=short_name)
def test_tiles_lose_no_update(device, dtype, family):
    target = torch.zeros(64, 4096, dtype=dtype, device=device)
    rows = torch.arange(256, device=device) % 64
    tiles = torch.ones(256, 1, 4096, dtype=dtype, device=device)
    with forced(family):
        at_once(device, lambda _: tile_atomic_add(target, (rows, 0), tiles))
    assert (target == 4 * 2 * ROUNDS).all()


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("other_side", ["elements", "tiles of an alias"])
def test_a_call_without_swaps_keeps_the_others_out(device, other_side):
    target, tiles = torch.zeros(2**16), torch.ones(256, 256)
    alias, places = torch.from_numpy(target.numpy()), torch.arange(256)

    def work(turn):
        for _ in range(40):
            if turn < ROUNDS or other_side != "elements":
                tile_atomic_add(target if turn < ROUNDS else alias, places, tiles)
            else:
                atomic_add(target, torch.arange(len(target)), 1)

    at_once(device, work)
    assert (target == 40 * 2 * ROUNDS).all()


def add_tiles_often(target, start):
    start.wait()
    for _ in range(3000):
        tile_atomic_add(target, torch.arange(8), torch.ones(8, 512))


@pytest.mark.backends("cpu")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_two_processes_on_shared_memory(device):
    context = torch.multiprocessing.get_context("fork")
    arguments = torch.zeros(4096).share_memory_(), context.Barrier(2)
    other = context.Process(target=add_tiles_often, args=arguments)
    other.start()
    add_tiles_often(*arguments)
    other.join()
    assert (arguments[0] == 6000).all()


@pytest.mark.backends("cpu")
def test_two_threads_on_one_small_tile(device):
    target, tiles = torch.zeros(128), torch.ones(128, 256)
    # Each tile has a place of its own, and covers the whole target.
    places = -torch.arange(128)

    def work(_):
        for _ in range(150):
            tile_atomic_add(target, places, tiles, step=(1,))

    at_once(device, work)
    assert (target == 128 * 150 * 2 * ROUNDS).all()
