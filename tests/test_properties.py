"""Random shapes, strides, offsets and types against the reference."""

import reference
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_matches, random_index, random_values

import torch_tileops


def restrided(draw, tensor):
    """The same values in a padded, permuted, offset buffer."""
    order = draw(st.permutations(range(tensor.dim())))
    steps = [draw(st.sampled_from([1, 1, 1, 2])) for _ in order]
    offset = draw(st.integers(0, 3))
    strides, extent = [0] * tensor.dim(), 1
    for axis, step in zip(order, steps, strict=True):
        strides[axis] = extent * step
        extent = strides[axis] * max(tensor.shape[axis], 1)
    buffer = torch.empty(offset + extent, dtype=tensor.dtype, device=tensor.device)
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
        return restrided(draw, random_index(shape, -1, size + 1, index_type, device))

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
    input, src = (
        restrided(draw, random_values(shape, dtype, device, reduce))
        for shape in (before + bins + after, entries)
    )
    return input, len(before), index, src, reduce, bins if form == "tuple" else bins[0]


@given(st.data())
def test_every_op_matches_the_reference(device, data):
    input, dim, index, src, reduce, bins = draw_call(data.draw, device)
    skip = {"out_of_range": "skip"}

    result = torch_tileops.scatter(src, index, dim, bins, reduce, **skip)
    assert_matches(result, reference.scatter(src, index, dim, bins, reduce))
    result = torch_tileops.gather(input, dim, index, **skip)
    assert_matches(result, reference.gather(input, dim, index), exact=True)
    assert_matches(torch_tileops.bincount(index, bins, **skip), reference.bincount(index, bins))

    include_self = data.draw(st.booleans())
    expected = reference.scatter_reduce(input, dim, index, src, reduce, include_self)
    torch_tileops.scatter_reduce_(input, dim, index, src, reduce, include_self=include_self, **skip)
    assert_matches(input, expected)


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
