"""From the int64 index that a stock op needs to the narrow, 1-D one that it was made from."""

from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .builder import Builder
from .nodes import CAST, args_of, aten, fake, is_backward, is_one, is_tensor
from .saving import note_skipped_copy

_INDEX_TYPES = (
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32),
)
_VIEWS = (
    *(aten.expand.default, aten.unsqueeze.default, aten.squeeze.dim, aten.permute.default),
    *(aten.select.int, aten.slice.Tensor),
)


def _loses_nothing(cast: Node) -> bool:
    source, result = fake(args_of(cast)[0]).dtype, fake(cast).dtype
    if source not in _INDEX_TYPES:
        return False
    narrow, wide = torch.iinfo(source), torch.iinfo(result)
    return wide.min <= narrow.min and narrow.max <= wide.max


def _only_expands(repeat: Node) -> bool:
    shape, repeats = fake(args_of(repeat)[0]).shape, args_of(repeat)[1]
    return len(shape) == len(repeats) and all(
        times == 1 or is_one(size) for size, times in zip(shape, repeats, strict=True)
    )


def narrowed(builder: Builder, index: Node) -> Node:
    """The same numbers in the same shape, without the casts and copies that led to them."""
    op = index.target
    if op is aten.alias.default:
        return narrowed(builder, args_of(index)[0])
    if op is aten.clone.default or (op is CAST and _loses_nothing(index)):
        return _source_of(builder, index)
    if op is aten.repeat.default and _only_expands(index):
        sizes = [-1 if times == 1 else times for times in args_of(index)[1]]
        return builder.share(aten.expand.default, _source_of(builder, index), sizes)
    if op is aten.view.default or op in _VIEWS:
        source, *rest = args_of(index)
        # The narrow index may have other strides than its widened copy, which rule a view out.
        op = aten.reshape.default if op is aten.view.default else op
        return builder.share(op, narrowed(builder, source), *rest, **index.kwargs)
    return index


def _source_of(builder: Builder, copy: Node) -> Node:
    source = args_of(copy)[0]
    if builder.is_backward and not is_backward(copy):
        builder.on_success(lambda: note_skipped_copy(source))
    return narrowed(builder, source)


def is_regular(index: list[Node]) -> bool:
    """Whether it follows from sizes alone, as in the backward pass of `interpolate`."""
    seen, waiting = set(index), list(index)
    while waiting:
        node = waiting.pop()
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if node.op != "call_function" or is_random:
            return False
        operands = {n for n in node.all_input_nodes if _holds_data(n)} - seen
        seen |= operands
        waiting += operands
    return True


def _holds_data(node: Node) -> bool:
    return is_tensor(node) or isinstance(node.meta.get("val"), (tuple, list))


def as_line(builder: Builder, index: Node, dim: int) -> Node | None:
    """The 1-D form of an index that varies along `dim` alone."""
    value = fake(index)
    for axis, (size, stride) in enumerate(zip(value.shape, value.stride(), strict=True)):
        is_repeated = statically_known_true(stride == 0) and statically_known_true(size > 0)
        if axis != dim and not (is_one(size) or is_repeated):
            return None
    return builder.keep_axes(index, dim, 1)


def widened(builder: Builder, index: Node, size: Any) -> Node:
    """In a signed type that can hold `size`."""
    dtype = fake(index).dtype
    holds_size = dtype == torch.int64 or statically_known_true(size <= torch.iinfo(dtype).max)
    if dtype.is_signed and holds_size:
        return index
    fits_int32 = dtype != torch.uint32 and statically_known_true(size < 2**31)
    return builder.share(CAST, index, torch.int32 if fits_int32 else torch.int64)


def wrapped(builder: Builder, index: Node, table: Node, axis: int) -> Node:
    """Counts negatives from the end. One that is out of range stays, for the error to name it."""
    if not fake(index).dtype.is_signed:
        return index
    index = widened(builder, index, fake(table).shape[axis])
    shifted = builder.share(aten.add.Tensor, index, builder.size(table, axis))
    is_negative = builder.share(aten.lt.Scalar, index, 0)
    wraps = builder.share(
        aten.bitwise_and.Tensor, is_negative, builder.share(aten.ge.Scalar, shifted, 0)
    )
    return builder.share(aten.where.self, wraps, shifted, index)
