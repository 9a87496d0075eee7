"""Random shapes, strides, offsets, types and hostile values against the reference."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torch_tileops
from tests.support import reference
from tests.support.reference import assert_matches, random_index, random_values
from tests.support.strategies import FAMILIES, forced

pytestmark = [pytest.mark.usefixtures("guarded_memory"), pytest.mark.sanitized]
FILLER = 1


def sprinkled(draw, tensor, extremes):
    """With none, a few or most of its elements replaced."""
    share = draw(st.sampled_from([0, 0, 0.01, 0.6]))
    wide = tensor.cpu().to(torch.float64 if tensor.is_floating_point() else torch.int64)
    picks = torch.tensor(extremes, dtype=wide.dtype)[torch.randint(len(extremes), wide.shape)]
    return (
        torch.where(torch.rand(wide.shape) < share, picks, wide).to(tensor.dtype).to(tensor.device)
    )


def assert_only_the_view_changed(view):
    view.fill_(FILLER)
    assert (view._base == FILLER).all()


def restrided(draw, tensor):
    """The same values in a padded, permuted, offset buffer."""
    order = draw(st.permutations(range(tensor.dim())))
    steps = [draw(st.sampled_from([1, 1, 1, 2])) for _ in order]
    offset = draw(st.integers(0, 3))
    strides, extent = [0] * tensor.dim(), 1
    for axis, step in zip(order, steps, strict=True):
        strides[axis] = extent * step
        extent = strides[axis] * max(tensor.shape[axis], 1)
    buffer = tensor.new_full((offset + extent + 3,), FILLER)
    return buffer.as_strided(tensor.shape, strides, offset).copy_(tensor)


def draw_call(draw, device):
    """An input, dim, index and src that fit together, and the sizes of the bins."""
    torch.manual_seed(draw(st.integers(0, 1000)))
    small = st.sampled_from([1, 2, 3, 5, 1, 2, 3, 5, 0])
    before, after = (tuple(draw(st.lists(small, max_size=2))) for _ in range(2))
    length = draw(st.sampled_from([0, 1, 7, 130, 530]))
    form = draw(st.sampled_from(["slices", "batched", "elements", "expanded", "tuple"]))
    walked = (length, *draw(st.lists(small, max_size=1))) if form == "tuple" else (length,)
    bins = tuple(draw(st.lists(small, min_size=1, max_size=3 if form == "tuple" else 1)))
    entries = before + walked + after

    def part(shape, size):
        index_type = draw(st.sampled_from(reference.INDEX_TYPES))
        index, ends = random_index(shape, -1, size + 1, index_type, device), torch.iinfo(index_type)
        # The last two would be in range if their upper bits were lost.
        hostile = [ends.min, ends.max, ends.max // 2 + 1, min(2**32, ends.max)]
        return restrided(draw, sprinkled(draw, index, hostile))

    def partly_broadcast(shape):
        return tuple(draw(st.sampled_from([size, 1])) for size in shape)

    if form == "tuple":
        shapes = [walked] + [partly_broadcast(walked) for _ in bins[1:]]
        index = tuple(map(part, shapes, bins))
    elif form == "expanded":
        index = part(partly_broadcast(entries), bins[0]).expand(entries)
    else:
        index = part({"slices": walked, "batched": before + walked}.get(form, entries), bins[0])

    reduce = draw(st.sampled_from(reference.REDUCTIONS))
    dtype = draw(st.sampled_from([t for t in reference.VALUE_TYPES if reference.takes(reduce, t)]))

    def values(shape):
        drawn = random_values(shape, dtype, device, reduce)
        if dtype.is_floating_point:
            drawn = sprinkled(draw, drawn, [math.nan, math.inf, -math.inf, 0.0, -0.0])
        return restrided(draw, drawn)

    input, src = values(before + bins + after), values(entries)
    return input, len(before), index, src, reduce, bins if form == "tuple" else bins[0]


@given(st.data())
def test_every_op_matches_the_reference(device, data):
    with forced(data.draw(st.sampled_from([None, *FAMILIES, "windows"]))):
        check_every_op(data, *draw_call(data.draw, device))


def check_every_op(data, input, dim, index, src, reduce, bins):
    skip = {"out_of_range": "skip"}

    result = torch_tileops.scatter(src, index, dim, bins, reduce, **skip)
    assert_matches(result, reference.scatter(src, index, dim, bins, reduce))
    result = torch_tileops.gather(input, dim, index, **skip)
    assert_matches(result, reference.gather(input, dim, index), exact=True)
    assert_matches(torch_tileops.bincount(index, bins, **skip), reference.bincount(index, bins))

    if src.is_floating_point() and src.numel() <= 200:  # The reference loops over them.
        name = data.draw(st.sampled_from(["max", "min", "logsumexp"]))
        results = getattr(torch_tileops, f"scatter_{name}")(src, index, dim, bins, **skip)
        results = results if isinstance(results, tuple) else [results]
        expected = reference.statistic(name, src, index, dim, bins)
        assert_matches(results[0], expected[0])
        if len(results) > 1 and not (src == 0).any():  # NumPy takes -0.0 for 0.0.
            assert_matches(results[1], expected[1])

    include_self = data.draw(st.booleans())
    expected = reference.scatter_reduce(input, dim, index, src, reduce, include_self)
    torch_tileops.scatter_reduce_(input, dim, index, src, reduce, include_self=include_self, **skip)
    assert_matches(input, expected)
    assert_only_the_view_changed(input)


@given(st.data())
def test_overlap_is_refused_exactly_when_memory_is_shared(data):
    buffer, places = torch.zeros(80), torch.arange(80)

    def view():
        shape = data.draw(st.tuples(st.integers(1, 4), st.integers(1, 4)))
        strides = data.draw(st.tuples(st.integers(0, 9), st.integers(0, 9)))
        return shape, strides, data.draw(st.integers(0, 20))

    target, source = view(), view()
    written = places.as_strided(*target).flatten().tolist()
    read = places.as_strided(*source).flatten().tolist()
    overlaps = len(set(written)) < len(written) or bool(set(written) & set(read))
    index = torch.zeros(1, 1, dtype=torch.int8)
    try:
        input, src = buffer.as_strided(*target), buffer.as_strided(*source)
        torch_tileops.scatter_reduce_(input, 0, index, src, "sum")
        refusal = ""
    except ValueError as error:
        refusal = str(error)
    assert ("overlap" in refusal) == overlaps
