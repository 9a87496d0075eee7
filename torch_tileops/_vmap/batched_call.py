"""A call under torch.vmap, and the views that all rules make of its operands."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._declarations import Declaration, by_name, without_plans

# Where an operand has its batch axis, or None if the whole batch shares it.
Axis = int | None


class BatchedCall:
    def __init__(
        self, declared: Declaration, size: int, args: Sequence[Any], axes: Sequence[Any]
    ) -> None:
        self.declared, self.size = declared, size
        self.given = by_name(declared.op, args)
        self.axes: dict[str, Any] = dict(itertools.zip_longest(self.given, axes))
        if declared.written and self.axes[declared.written] is None:
            advice = f"; use {declared.out_of_place}" if declared.out_of_place else ""
            raise ValueError(
                f"{declared.written} must be batched for {declared.name} under vmap{advice}"
            )

    def named(self, *roles: str) -> list[str]:
        """The arguments with these roles, but for those that are None."""
        return [name for name in self.declared.named(*roles) if self.given[name] is not None]

    def rank(self, name: str) -> int:
        """Of one member of the batch."""
        return int(self.given[name].dim() - (self.axes[name] is not None))

    def batch_first(self, name: str, rank: int = 0) -> Tensor:
        return batch_first(self.size, self.given[name], self.axes[name], rank)

    def numbered_parts(self, name: str) -> list[Tensor]:
        """The parts of an index, after one more that numbers the members."""
        index = self.given[name]
        numbers = torch.arange(self.size, device=index[0].device)
        parts = [(numbers, 0), *zip(index, self.axes[name], strict=True)]
        rank = max(part.dim() - (axis is not None) for part, axis in parts)
        return [batch_first(self.size, part, axis, rank) for part, axis in parts]

    def run(self, changes: dict[str, Any]) -> Any:
        """Calls the op once for the whole batch. Its index then no longer fits a plan."""
        return self.declared.op(**without_plans(self.declared, self.given | changes))

    def raise_as_unbatched(self) -> None:
        """For a call that is known to be wrong: the op then names the fault in the user's terms."""

        def member(value: Any, axis: Any) -> Any:
            if isinstance(axis, (list, tuple)):
                return list(map(member, value, axis))
            return value if axis is None else value.new_empty(value.movedim(axis, 0).shape[1:])

        self.declared.op(*map(member, self.given.values(), self.axes.values()))


def batch_first(size: int, tensor: Tensor, axis: Axis, rank: int = 0) -> Tensor:
    """A view with the batch axis first, then at least ``rank`` axes, as broadcasting adds them."""
    tensor = tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
    return tensor[(slice(None), *[None] * (rank + 1 - tensor.dim()))]


def one_by_one(call: BatchedCall) -> tuple[Any, Any]:
    """For an op whose members each have bins of their own."""

    def member(number: int, value: Any, axis: Any) -> Any:
        if isinstance(axis, (list, tuple)):
            return [member(number, *pair) for pair in zip(value, axis, strict=True)]
        if axis is None:
            return value
        batch = value.movedim(axis, 0)
        return batch[number] if call.size > 0 else batch.new_zeros(batch.shape[1:])

    results = [
        call.declared.op(
            *(member(number, call.given[name], call.axes[name]) for name in call.given)
        )
        for number in range(max(call.size, 1))
    ]
    if len(call.declared.returns) == 1:
        return torch.stack(results)[: call.size], 0
    stacks = tuple(torch.stack(each)[: call.size] for each in zip(*results, strict=True))
    return stacks, (0,) * len(stacks)


def register(declared: Declaration, rule: Callable[[BatchedCall], tuple[Any, Any]]) -> None:
    """`rule` returns the results, and where they have their batch axes."""
    torch.library.register_vmap(
        declared.op,
        lambda info, axes, *args: rule(BatchedCall(declared, info.batch_size, args, axes)),
    )
