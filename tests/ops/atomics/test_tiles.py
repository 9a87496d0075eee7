"""The ops in tile space, against a loop over the tiles' elements."""

import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torch_tileops
from tests.support import atomic_reference as loops
from tests.support.atomic_reference import TILE_UPDATES, assert_same_bits, random_operand, types_of
from tests.support.reference import (
    INDEX_TYPES,
    VALUE_TYPES,
    random_index,
    random_values,
    short_name,
)
from tests.support.strategies import forced, last_strategy
from torch_tileops import gather_tiles, tile_atomic_add, tile_atomic_or

pytestmark = [pytest.mark.usefixtures("guarded_memory"), pytest.mark.sanitized]
FAMILIES = ["global", "grouped"]


def check(update, target, parts, tiles, step=None, mask=None, **options):
    tile_shape = tiles.shape[tiles.dim() - target.dim() :]
    lanes = loops.tile_lanes_of(target, parts, tile_shape, step, True if mask is None else mask)
    expected = loops.run_in_order(update, target, lanes, tiles)[0]
    op = getattr(torch_tileops, f"tile_atomic_{update}")
    assert op(target, parts, tiles, step=step, mask=mask, **options) is None
    assert_same_bits(target, expected)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("update", TILE_UPDATES)
def test_every_type(backend, device, update, family):
    for dtype in types_of(update):
        parts = tuple(random_index((90,), -2, 4, torch.int8, device) for _ in range(2))
        tiles = random_operand((90, 3, 8), dtype, device, update)
        with forced(family):
            check(update, random_operand((5, 14), dtype, device, update), parts, tiles, (2, 4))
    assert last_strategy() == ("grouped" if backend == "cpu" else family)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("width", [7, 8])
def test_subnormal_sums_are_kept(device, family, width):
    target = torch.randint(-3, 4, (8, 4 * width), device=device) * 2.0**-149
    tiles = torch.randint(-3, 4, (90, 2, width), device=device) * 2.0**-149
    parts = tuple(random_index((90,), 0, 4, torch.int8, device) for _ in range(2))
    with forced(family):
        check("add", target, parts, tiles)


@pytest.mark.parametrize("family", FAMILIES)
@given(data=st.data())
def test_any_shapes_steps_and_strides(device, family, data):
    torch.manual_seed(data.draw(st.integers(0, 999)))
    update = data.draw(st.sampled_from(["add", *TILE_UPDATES]))
    dtype = data.draw(st.sampled_from(types_of(update)))
    rank = data.draw(st.integers(1, 3))

    def per_axis(low, high):
        return data.draw(st.tuples(*[st.integers(low, high)] * rank))

    def maybe_reversed(shape):
        if data.draw(st.booleans()):
            return random_operand(shape, dtype, device, update)
        return random_operand(shape[::-1], dtype, device, update).permute(
            tuple(reversed(range(len(shape))))
        )

    target, tile_shape = maybe_reversed(per_axis(0, 12)), per_axis(0, 6)
    step = per_axis(1, 5) if data.draw(st.booleans()) else None
    batch = data.draw(st.sampled_from([(), (0,), (7,), (2, 3)]))
    index_type = data.draw(st.sampled_from(INDEX_TYPES))
    parts = tuple(random_index(batch[axis:], -2, 4, index_type, device) for axis in range(rank))
    mask = torch.rand(batch[-1:], device=device) < 0.7 if data.draw(st.booleans()) else None
    tiles = maybe_reversed((*batch, *tile_shape))
    with forced(family):
        check(update, target, parts, tiles, step, mask, deterministic=data.draw(st.booleans()))
    assert_same_bits(
        gather_tiles(target, parts, tile_shape, step=step, fill_value=9),
        loops.gather(target, loops.tile_lanes_of(target, parts, tile_shape, step), 9),
    )


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("tile_shape", [(1, 1), (3, 4100), (70, 64)])
def test_large_tiles_and_long_runs(device, tile_shape, deterministic):
    count = 300 if tile_shape == (1, 1) else 5
    rows = random_index((count,), 0, 2, torch.uint8, device)
    tiles = random_operand((count, *tile_shape), torch.float32, device, "add")
    target = torch.zeros(2 * tile_shape[0] - 1, tile_shape[1], device=device)
    with forced("grouped"):
        check("add", target, (rows, 0), tiles, deterministic=deterministic)


@pytest.mark.parametrize("count", [257, 9000])
@pytest.mark.parametrize(("update", "dtype"), [("add", torch.int16), ("xor", torch.int8)])
def test_many_narrow_tiles_on_few_places(device, update, dtype, count):
    places = random_index((count,), -1, 4, torch.int8, device)
    places[::50] = torch.randint(40, places[::50].shape)
    tiles = random_operand((count, 5), dtype, device, update)
    check(update, random_operand((124,), dtype, device, update), (places,), tiles, (4,))
    assert last_strategy() == "grouped"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_corner_that_would_overflow_is_outside(device, family):
    index = torch.tensor([2**62, -(2**63), 2**63 - 1, 2**32, 0], device=device)
    with forced(family):
        check("add", torch.zeros(8, device=device), (index,), torch.ones(5, 6, device=device), (4,))


@pytest.mark.parametrize("dtype", [*VALUE_TYPES, torch.uint16], ids=short_name)
def test_gather_takes_every_type(device, dtype):
    source = random_values((6, 9), torch.uint8 if dtype == torch.uint16 else dtype, "cpu")
    source = source.to(dtype).to(device)
    parts = (random_index((5, 1), -1, 3, torch.int8, device), torch.arange(3, device=device))
    expected = loops.gather(source, loops.tile_lanes_of(source, parts, (4, 4)), 1)
    assert_same_bits(gather_tiles(source, parts, (4, 4), fill_value=1), expected)


AT = (torch.tensor([0, 1]), 0)
TILES = torch.ones(2, 2, 2)
REFUSALS = [
    (lambda t: tile_atomic_or(t, AT, TILES), TypeError, "tile_atomic_or needs a target of"),
    (lambda t: tile_atomic_add(t, AT[0], TILES), ValueError, "tile_index must have one part per"),
    (lambda t: tile_atomic_add(t, AT, TILES[0]), ValueError, "tiles must have the shape of"),
    (lambda t: tile_atomic_add(t, AT, TILES[:1]), ValueError, "but has shape [1, 2, 2]"),
    (lambda t: tile_atomic_add(t, AT, TILES.double()), TypeError, "tiles must have the type"),
    (lambda t: tile_atomic_add(t, AT, 1), TypeError, "tiles must be a tensor"),
    (lambda t: tile_atomic_add(t, AT, TILES, step=(1, 0)), ValueError, "step must hold ints of 1"),
    (lambda t: tile_atomic_add(t, AT, TILES, step=1), ValueError, "step must hold one int per"),
    (lambda t: tile_atomic_add(t, AT, TILES, step=(1, 1.0)), TypeError, "step must be an int"),
    (lambda t: tile_atomic_add(t, AT, TILES, mask=TILES > 0), ValueError, "mask must broadcast"),
    (lambda t: tile_atomic_add(t, AT, t.view(2, 2, 2)), ValueError, "must not overlap tiles"),
    (lambda t: tile_atomic_add(t[:1].expand(2, 4), AT, TILES), ValueError, "must not overlap, but"),
    (lambda t: gather_tiles(t, AT, (2,)), ValueError, "tile_shape must hold one int per axis"),
    (lambda t: gather_tiles(t, AT, (2, -1)), ValueError, "tile_shape must hold ints of 0"),
    (lambda t: gather_tiles(t.byte(), AT, (1, 1), fill_value=-1), ValueError, "fill_value must"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals_leave_the_target_alone(call, error, message):
    target = torch.zeros(2, 4)
    with pytest.raises(error, match=re.escape(message)):
        call(target)
    assert not target.any()
