"""What the atomics should give: plain Python loops over the lanes, in row-major order."""

import itertools
import math
import operator

import torch

from tests.support.kernel_types import wrapped
from tests.support.reference import FLOAT_TYPES, INDEX_TYPES

BITWISE = ["and", "or", "xor"]
TILE_UPDATES = ["add", "min", "max", *BITWISE]
UPDATES = [*TILE_UPDATES, "xchg", "cas"]


def types_of(update):
    return INDEX_TYPES if update in BITWISE else INDEX_TYPES + FLOAT_TYPES


def padded(tensor):
    """A copy that ends well inside its memory. A narrow atomic swaps the whole word that holds it,
    which a sanitizer would take for an overrun."""
    return tensor.new_zeros(tensor.numel() + 3)[:-3].view(tensor.shape).copy_(tensor)


def random_operand(shape, dtype, device, update):
    """Floats are small whole numbers, so that their sums are exact in any order."""
    if update == "cas":
        low, high = 0, 3
    elif dtype.is_floating_point:
        low, high = -2, 3
    else:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    return padded(torch.randint(low, high, shape).to(dtype).to(device))


def _signed(x):
    return x, math.copysign(1, x)


def updated(update, old, value, expected, dtype):
    if update in ("min", "max"):
        if old != old or value != value:
            return math.nan
        return (min if update == "min" else max)(old, value, key=_signed)
    if update == "cas":
        return value if repr(old) == repr(expected) else old
    if update == "xchg":
        return value
    result = getattr(operator, f"__{update}__")(old, value)
    return result if dtype.is_floating_point else wrapped(result, dtype)


def _flat(operand, shape):
    if not torch.is_tensor(operand):
        return [operand] * math.prod(shape)
    return operand.detach().cpu().expand(shape).flatten().tolist()


def _shape_of(parts):
    return torch.broadcast_shapes(*(part.shape for part in parts if torch.is_tensor(part)))


def _cell(coordinates, shape):
    cell = 0
    for coordinate, size in zip(coordinates, shape, strict=True):
        if not 0 <= coordinate < size:
            return None
        cell = cell * size + coordinate
    return cell


def lanes_of(target, parts, mask=True):
    """The lanes' shape, and each one's cell of the flattened target, or None."""
    shape = _shape_of(parts)
    places = zip(*(_flat(part, shape) for part in parts), strict=True)
    cells = [_cell(place, target.shape) for place in places]
    return shape, [c if on else None for c, on in zip(cells, _flat(mask, shape), strict=True)]


def tile_lanes_of(target, parts, tile_shape, step=None, mask=True):
    shape, cells = _shape_of(parts), []
    places = zip(*(_flat(part, shape) for part in parts), strict=True)
    for place, on in zip(places, _flat(mask, shape), strict=True):
        corner = map(operator.mul, place, step or tile_shape)
        ranges = [range(c, c + extent) for c, extent in zip(corner, tile_shape, strict=True)]
        cells += [_cell(at, target.shape) if on else None for at in itertools.product(*ranges)]
    return (*shape, *tile_shape), cells


def run_in_order(update, target, lanes, value, expected=0):
    """The target afterwards, and what each lane found."""
    shape, cells = lanes
    held, old = target.flatten().tolist(), []
    for cell, v, e in zip(cells, _flat(value, shape), _flat(expected, shape), strict=True):
        old.append(e if cell is None else held[cell])
        if cell is not None:
            held[cell] = updated(update, held[cell], v, e, target.dtype)
    return (
        torch.tensor(held, dtype=target.dtype).view(target.shape),
        torch.tensor(old, dtype=target.dtype).view(shape),
    )


def gather(source, lanes, fill_value=0):
    shape, cells = lanes
    held = source.flatten().tolist()
    found = [fill_value if cell is None else held[cell] for cell in cells]
    return torch.tensor(found, dtype=source.dtype).view(shape)


def assert_some_order_explains(update, before, after, lanes, old, value, expected=0):
    """Each lane is a step from what it found to what it left. A serial order is a path that takes
    every step of a cell once: by Euler, the steps must balance, and hang together."""
    shape, cells = lanes
    steps = {}
    operands = _flat(old, shape), _flat(value, shape), _flat(expected, shape)
    for cell, found, v, e in zip(cells, *operands, strict=True):
        if cell is None:
            assert found == e
        else:
            steps.setdefault(cell, []).append((found, updated(update, found, v, e, before.dtype)))
    for cell, ends in enumerate(zip(*(t.flatten().tolist() for t in (before, after)), strict=True)):
        taken = steps.get(cell, [])
        assert sorted([ends[1], *(a for a, _ in taken)]) == sorted(
            [ends[0], *(b for _, b in taken)]
        )
        onwards = {}
        for a, b in taken:
            onwards.setdefault(a, set()).add(b)
        frontier = [ends[0]]
        while frontier:
            frontier += onwards.pop(frontier.pop(), ())
        assert not onwards


def assert_same_bits(actual, expected):
    """But for the payload of a NaN."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert list(map(repr, actual.flatten().tolist())) == list(
        map(repr, expected.flatten().tolist())
    )
