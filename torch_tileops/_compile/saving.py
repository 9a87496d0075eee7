"""Keeps the backward pass from reading a tensor that may have changed since the forward pass.

PyTorch's partitioner may save an input and compute from it again, even one that the forward pass
overwrites. And a rewrite reads a narrow index where eager mode saved a widened copy, which left the
caller free to change the original.
"""

from typing import Any

from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from .._torch_internals import ASSERT_METADATA, mutated_input
from .builder import Builder
from .nodes import args_of, aten, fake, hint, is_backward, is_tensor, is_view, owner, views_of

_MAY_CHANGE = "tileops_may_change"


def note_skipped_copy(source: Node) -> None:
    """The backward pass now reads `source`, and not the copy of it that eager mode saves."""
    made = owner(source)
    is_returned = any(user.op == "output" for view in views_of(made) for user in view.users)
    if made.op != "call_function" or is_returned:
        made.meta[_MAY_CHANGE] = True


def save_what_may_change(graph: Graph) -> None:
    """It must follow Inductor's own passes, which remove every copy that looks needless."""
    backward = _backward_nodes(graph)
    needed = set(backward)
    for node in reversed(graph.nodes):
        if node in needed and not _is_size(node):
            needed.update(node.all_input_nodes)

    for view in [view for made in _changing_tensors(graph) for view in views_of(made)]:
        copy = None
        for reader in sorted(needed.intersection(view.users)):  # in the order of the graph
            if is_view(reader) or _is_size(reader):
                continue
            if reader in backward or _is_larger(reader, view):
                copy = copy or _saved_copy(view, reader)
                reader.replace_input_with(view, copy)
            else:
                _compute_in_forward(reader)


def _backward_nodes(graph: Graph) -> set[Node]:
    found: set[Node] = set()
    for node in graph.nodes:
        is_computed = node.op != "output" and node.target is not aten.copy_.default
        if is_computed and (is_backward(node) or not found.isdisjoint(node.all_input_nodes)):
            found.add(node)
    return found


def _changing_tensors(graph: Graph) -> list[Node]:
    def whole(description: Any) -> Any:
        """That of the tensor subclass, for one of its parts."""
        return whole(description.base) if hasattr(description, "attr") else description

    # Inputs that need a gradient are overwritten after the graph has run, the others within it.
    results = map(whole, graph.output_node().meta.get("desc") or ())
    later = [input for input in map(mutated_input, results) if input is not None]
    within = [
        args_of(write)[0]
        for write in graph.find_nodes(op="call_function", target=aten.copy_.default)
        if write.meta.get("partitioner_tag") != "must_be_in_backward"
    ]
    return [
        node
        for node in graph.nodes
        if _MAY_CHANGE in node.meta or node in within or whole(node.meta.get("desc")) in later
    ]


def _is_size(node: Node) -> bool:
    return node.target in (aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default)


def _is_larger(reader: Node, view: Node) -> bool:
    if not is_tensor(reader):
        return False
    result, operand = (hint(fake(n).numel() * fake(n).element_size()) for n in (reader, view))
    return result is not None and operand is not None and result > operand


def _saved_copy(view: Node, first_reader: Node) -> Node:
    """A copy that the forward pass makes. Axes that were expanded stay so."""
    builder = Builder(view.graph)
    with builder.before(first_reader, like=view):
        compact = builder.unexpanded(view)
        copy = builder.call(aten.clone.default, compact)
        _compute_in_forward(copy)
        if compact is view:
            return copy
        return builder.call(aten.expand.default, copy, builder.sizes(view))


def _compute_in_forward(node: Node) -> None:
    node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    if not is_tensor(node):
        return
    # The partitioner heeds that only for what the forward pass uses. This use compiles to nothing.
    with node.graph.inserting_after(node):
        use = node.graph.call_function(ASSERT_METADATA.default, (node,))
    use.meta = {"val": None, "partitioner_tag": "must_be_in_forward"}
