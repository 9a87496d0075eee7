"""Reading the nodes of an FX graph whose values are fake tensors."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._torch_internals import UNSAFE_INDEX_PUT, UNSAFE_VIEW, unset_fake_temporarily

aten = torch.ops.aten
CAST = torch.ops.prims.convert_element_type.default

_SHAPE_KEEPERS = aten.alias.default, aten.clone.default, aten.expand.default, aten.view.default
# Inductor hands these to a library, which reads and writes tensors in memory.
_LIBRARY_CALLS = aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten.convolution
_STORE_RESULTS = (
    *_LIBRARY_CALLS,
    *(aten.index_put, UNSAFE_INDEX_PUT, aten.index_add, aten.index_reduce),
    *(aten.scatter, aten.scatter_add, aten.scatter_reduce, aten.cumsum),
)


def fake(node: Node) -> Tensor:
    value: Tensor = node.meta["val"]
    return value


def is_tensor(operand: object) -> bool:
    return isinstance(operand, Node) and isinstance(operand.meta.get("val"), Tensor)


def args_of(node: Node) -> Any:
    return node.args


def family(op: object) -> Any:
    """``aten.add`` for ``aten.add.Tensor``, and None for what is no operator."""
    return getattr(op, "overloadpacket", None)


def hint(size: Any) -> int | None:
    """The size in the call that is being compiled, or None if it depends on data."""
    hinted: int | None = size if isinstance(size, int) else size.node.hint
    return hinted


def same(a: Sequence[Any], b: Sequence[Any]) -> bool:
    """Whether two shapes are sure to be equal. Like all here, it adds no guard."""
    return len(a) == len(b) and all(map(statically_known_true, map(lambda x, y: x == y, a, b)))


def is_one(size: Any) -> bool:
    return statically_known_true(size == 1)


def is_backward(node: Node) -> bool:
    return node.meta.get("partitioner_tag") == "is_backward"


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(args_of(node)[0])
    return node.target is UNSAFE_VIEW.default or getattr(node.target, "is_view", False)


def owner(node: Node) -> Node:
    """The node whose memory this one shows."""
    while is_view(node):
        node = args_of(node)[0]
    return node


def views_of(node: Node) -> list[Node]:
    """The node, and all that show its memory."""
    views = [node]
    for view in views:
        views += [user for user in view.users if is_view(user) and args_of(user)[0] is view]
    return views


def origin(node: Node) -> Node:
    """The node that first made this value."""
    while node.target in _SHAPE_KEEPERS and same(fake(args_of(node)[0]).shape, fake(node).shape):
        node = args_of(node)[0]
    return node


def maker(node: Node) -> Node:
    """The owner of its memory, once Inductor has removed the copies that change nothing."""
    made = owner(node)
    if made.target is not aten.clone.default:
        return made
    source = args_of(made)[0]
    return maker(source) if same(fake(source).stride(), fake(made).stride()) else made


def is_stored(node: Node) -> bool:
    """Whether the value is sure to be in memory. Inductor may compute others on the fly."""
    made = maker(node)
    is_custom = getattr(made.target, "namespace", "aten") not in ("aten", "prims")
    if made.op != "call_function" or made.target is operator.getitem or is_custom:
        return True
    if family(made.target) in _STORE_RESULTS:
        return True
    readers = (user for view in views_of(made) for user in view.users)
    return any(user.op == "output" or family(user.target) in _LIBRARY_CALLS for user in readers)


def constant(node: Node) -> Any:
    """The number that fills this tensor, as its type holds it, or None."""
    node = origin(node)
    if node.target is not aten.full.default or not isinstance(node.args[1], (int, float)):
        return None
    with unset_fake_temporarily():
        return torch.full((), node.args[1], dtype=fake(node).dtype, device="cpu").item()
