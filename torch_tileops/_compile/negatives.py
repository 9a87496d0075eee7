"""Makes a negative index the error that it is in eager mode, in the stock ops that stay.

Inductor turns `index_add`, `index_select`, `embedding` and `gather` into code that counts it from
the end. A rewritten call raises, so without this the outcome would depend on the size of the call.
"""

import torch
from torch.fx import Graph, Node

from .._library import ops
from .._torch_internals import UNSAFE_INDEX_PUT
from .builder import Builder
from .indices import as_line, narrowed
from .nodes import args_of, aten, fake, is_backward, origin
from .stock import BY_ELEMENT, BY_SLICE, PUTS, wraps_negatives

# These raise by themselves, or take an index that PyTorch has made or checked.
_NEED_NO_CHECK = *BY_ELEMENT, *BY_SLICE, UNSAFE_INDEX_PUT.default


def _index_of(node: Node) -> tuple[Node, int] | None:
    """The index of a call in which a negative is an error, and the axis that it picks from."""
    args = args_of(node)
    if node.target is aten.embedding.default:
        return args[1], 0
    if node.target in (aten.gather.default, *BY_ELEMENT, *BY_SLICE):
        return args[2], args[1] % max(fake(args[0]).dim(), 1)
    if node.target in (aten.index.Tensor, *PUTS) and not wraps_negatives(node):
        return next((part, axis) for axis, part in enumerate(args[1]) if part is not None)
    return None


def needing_a_check(graph: Graph) -> list[Node]:
    """The calls that would wrap, but for those in the backward pass with a checked index."""
    checked, found = set(), []
    for node in graph.nodes:
        if (given := _index_of(node)) is None:
            continue
        index = origin(given[0])
        is_unchecked = not (is_backward(node) and index in checked)
        if is_unchecked and node.target not in _NEED_NO_CHECK:
            found.append(node)
        checked.add(index)
    return found


def refuse_negatives(builder: Builder, node: Node) -> None:
    given, table = _index_of(node), args_of(node)[0]
    if given is None or fake(table).dim() == 0:
        return
    (index, axis), share = given, builder.share
    narrow, size = narrowed(builder, index), builder.size(table, axis)
    if not fake(narrow).dtype.is_signed:
        return
    # No rewrite takes a look-up per element, and its check would be a second pass over all of it.
    if node.target is aten.gather.default and as_line(builder, narrow, axis) is None:
        return
    if fake(index).device.type == "cpu":
        # Inductor's own check would abort the process from within a parallel loop. So a look-up in
        # a table of zeros raises first, and adding its result keeps it ahead of the stock op.
        zero = share(aten.full.default, [1], 0, dtype=torch.int8, device=fake(index).device)
        zeros = share(aten.expand.default, zero, [size])
        found = share(ops.gather.default, zeros, 0, [builder.unexpanded(narrow)], True)
        checked = share(aten.add.Tensor, index, found)
    else:
        # A negative index is lowered by `size`, so that it is still negative after Inductor has
        # wrapped it. It then fails the kernel's own check, which costs nothing more.
        below = share(aten.sub.Tensor, index, size)
        checked = share(aten.where.self, share(aten.lt.Scalar, index, 0), below, index)
    place = 2 if node.target is aten.gather.default else 1
    node.update_arg(place, torch.fx.map_arg(node.args[place], lambda _: checked))
