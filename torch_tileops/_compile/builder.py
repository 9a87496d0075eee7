"""Adds nodes to an FX graph whose values are fake tensors."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._torch_internals import enable_python_dispatcher
from .nodes import args_of, aten, fake, hint, is_backward

# What a new node takes over, so that the partitioner and error messages treat it as the old one.
_INHERITED = "stack_trace", "partitioner_tag", "seq_nr", "recompute", "ac_graph_id", "custom"


class Builder:
    """Adds nodes, a group at a time. A group that fails leaves no trace."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._shared: dict[str, Node] = {}

    @contextlib.contextmanager
    def before(self, node: Node, like: Node | None = None) -> Iterator[None]:
        """New nodes go before `node`, and are described as it is, or as `like` is."""
        like = like or node
        self.is_backward = is_backward(like)
        self._meta = {key: like.meta[key] for key in _INHERITED if key in like.meta}
        self._added: list[Node] = []
        self._on_success: list[Callable[[], object]] = []
        mode = fake(like).fake_mode  # type: ignore[attr-defined]
        try:
            with self._graph.inserting_before(node), mode, enable_python_dispatcher():
                yield
        except Exception:
            for added in reversed(self._added):
                self._graph.erase_node(added)
            self._shared = {key: n for key, n in self._shared.items() if n not in self._added}
            raise
        for action in self._on_success:
            action()

    def on_success(self, action: Callable[[], object]) -> None:
        self._on_success.append(action)

    def assume_at_most(self, low: Any, high: Any) -> bool:
        """Whether ``low <= high`` in this call. If so, a call where it is not compiles anew."""
        small, large = hint(low), hint(high)
        if small is None or large is None or small > large:
            return False
        self.on_success(lambda: bool(low <= high))  # Deciding it adds the guard.
        return True

    def call(self, op: Any, *args: Any, **kwargs: Any) -> Node:
        values, keywords = map_arg((args, kwargs), fake)
        value = op(*values, **keywords)
        node = self._graph.call_function(op, args, kwargs)
        node.meta = self._meta | {"val": value}
        self._added.append(node)
        return node

    def share(self, op: Any, *args: Any, **kwargs: Any) -> Node:
        """The same call gives the same node, so that equal indices are seen to be equal.

        It is for operands only: two results must never share their memory.
        """
        key = repr((op, args, kwargs))
        if key not in self._shared:
            self._shared[key] = self.call(op, *args, **kwargs)
        return self._shared[key]

    def size(self, node: Node, axis: int) -> Node | int:
        size = fake(node).shape[axis]
        if isinstance(size, int):
            return size
        if node.target is aten.full.default:  # which then need not stay for its size alone
            given: Node | int = args_of(node)[0][axis]
            return given
        return self.share(aten.sym_size.int, node, axis)

    def sizes(self, node: Node) -> list[Node | int]:
        return [self.size(node, axis) for axis in range(fake(node).dim())]

    def unexpanded(self, node: Node) -> Node:
        """A view in which the axes that only repeat have size 1."""
        for axis, stride in enumerate(fake(node).stride()):
            if statically_known_true(stride == 0):
                node = self.share(aten.slice.Tensor, node, axis, 0, 1)
        return node

    def keep_axes(self, node: Node, first: int, count: int) -> Node:
        """A view of those axes, at position 0 on all others."""
        for axis in reversed(range(fake(node).dim())):
            if not first <= axis < first + count:
                node = self.share(aten.select.int, node, axis, 0)
        return node
