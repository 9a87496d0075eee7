"""Keeps a call's casts away from `Partial` tensors.

PyTorch casts one part by part, so each rank rounds on its own. Autocast, the variance and the
derivatives all cast outside the rules' sight, which is why this runs above autograd.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from .._declarations import DECLARATIONS, Arguments, by_name
from .._torch_internals import base_of, running_node
from .traffic import is_narrow_float, is_partial, moved


class _Move(torch.autograd.Function):
    """Unlike `redistribute`, it rounds once, and has a second derivative in every release."""

    @staticmethod
    def forward(context: Any, tensor: DTensor, placements: Any) -> DTensor:
        return moved(tensor, placements)

    @staticmethod
    def backward(context: Any, gradient: DTensor) -> tuple[DTensor, None]:
        return gradient, None


class _Expand(torch.autograd.Function):
    """Broadcasts a half tensor. Its gradient is a sum, which may run over the ranks."""

    @staticmethod
    def forward(context: Any, tensor: DTensor, shape: list[int]) -> Tensor:
        context.axes = [axis for axis, size in enumerate(shape) if size != tensor.shape[axis]]
        return tensor.expand(shape)

    @staticmethod
    def backward(context: Any, gradient: DTensor) -> tuple[Tensor, None]:
        total = gradient.sum(context.axes, keepdim=True, dtype=torch.float32)
        return _reduced(total).to(gradient.dtype), None


def _is_partial(value: Any) -> bool:
    return isinstance(value, DTensor) and is_partial(value)


def _is_narrow(value: Any) -> bool:
    return isinstance(value, DTensor) and is_narrow_float(value.dtype)


def _reduced(value: Any) -> Any:
    return _Move.apply(value, None) if _is_partial(value) else value


def _nodes_of(values: Iterable[Any]) -> set[Any]:
    """With those of views' bases, where an in-place op on a view is recorded."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    return {t.grad_fn for tensor in tensors for t in (tensor, base_of(tensor)) if t is not None}


def _reduce_gradients_of(results: Iterable[Any], earlier: set[Any]) -> None:
    """Hands no partial gradient to the autograd nodes between `results` and the `earlier` ones."""
    waiting, seen = list(_nodes_of(results)), {None, *earlier}
    while waiting:
        node = waiting.pop()
        if node in seen or not node.next_functions:
            continue
        seen.add(node)
        node.register_prehook(lambda gradients: tuple(map(_reduced, gradients)))
        node.register_hook(_prepare_next_derivative)
        waiting += (before for before, _ in node.next_functions)


def _prepare_next_derivative(results: Iterable[Any], gradients: Iterable[Any]) -> None:
    if torch.is_grad_enabled():  # as under `create_graph`
        node = running_node()
        operands = (before for before, _ in node.next_functions)
        _reduce_gradients_of(results, {node, *operands, *_nodes_of(gradients)})


def _broadcast_src(given: Arguments) -> Tensor:
    """`src` as the op would broadcast it against an index with a bin per element."""
    src: Tensor = given["src"]
    index = given["index"][0]
    if given.get("exact"):  # The op's own sum is, or it refuses.
        return src
    if "input" in given or given.get("is_tuple", True) or src.dim() != index.dim():
        return src
    shape = [
        wanted if own == 1 else own for own, wanted in zip(src.shape, index.shape, strict=True)
    ]
    expanded: Tensor = src if shape == list(src.shape) else _Expand.apply(src, shape)
    return expanded


@torch.compiler.allow_in_graph
def _call_on_reduced(op_name: str, *args: Any) -> Any:
    op, written = DECLARATIONS[op_name].op, DECLARATIONS[op_name].written
    given = by_name(op, args)
    target = given[written] if written else None
    # Only a narrow float target gets cast, so any other can stay partial while it is written.
    given |= {n: _reduced(v) for n, v in given.items() if v is not target or _is_narrow(v)}
    if _is_narrow(given.get("src")) and given["src"].requires_grad and torch.is_grad_enabled():
        given["src"] = _broadcast_src(given)

    earlier = _nodes_of(given.values())
    results = op(**given)
    values = given[written] if written else results
    if any(map(_is_narrow, given.values())):
        _reduce_gradients_of(values if isinstance(values, tuple) else [values], earlier)
    if target is not None and target is not values:
        target.copy_(_Move.apply(values, target.placements))
    return results


def call(op_name: str, *args: Any) -> Any:
    """Calls the op with its partial operands reduced, and for half types its gradient too."""
    if any(_is_partial(value) or _is_narrow(value) for value in args):
        return _call_on_reduced(op_name, *args)
    return DECLARATIONS[op_name].op(*args)
