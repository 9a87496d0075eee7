"""Spreads one call over a mesh, from labels on the axes of its operands.

Axes that go together have one label, as in an einsum. Each dimension of the mesh splits one label:
the first that an operand is already sharded on. An axis with no label is never split.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from .._declarations import Arguments, Declaration, without_plans
from .._torch_internals import make_contiguous_strides_for
from .traffic import local_part

# An axis that the index reduces has a string. One that the op keeps has its number, which after
# `dim` counts from the end, so that it is the same in the entries and the bins.
Label = str | int | None
Labels = Sequence[Label]


def _tensors(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value
    for part, item in enumerate(value if isinstance(value, (list, tuple)) else ()):
        yield from _tensors(f"{name}[{part}]", item)


class Spread:
    """`labels` is by argument, as "src" or "index[0]". The first is the least likely to be moved.

    With `broadcasts`, an axis of size 1 goes with any size of its label.
    """

    def __init__(
        self,
        declared: Declaration,
        arguments: Arguments,
        labels: dict[str, Labels],
        broadcasts: bool,
    ) -> None:
        self._operands: dict[str, DTensor] = {}
        for name, tensor in (pair for item in arguments.items() for pair in _tensors(*item)):
            if not isinstance(tensor, DTensor):
                raise TypeError(f"{name} must be a DTensor like the other operands, but is not")
            self._operands[name] = tensor
        self.mesh = next(iter(self._operands.values())).device_mesh
        for name, tensor in self._operands.items():
            if tensor.device_mesh != self.mesh:
                raise ValueError(f"{name} must be on {self.mesh}, but is on {tensor.device_mesh}")

        self._labels = labels
        self._sizes = self._splittable_sizes(broadcasts)
        self._split = [self._choose(dimension) for dimension in range(self.mesh.ndim)]
        indexed = {label for name in labels if "index[" in name for label in labels[name]}
        if any(isinstance(label, str) or label in indexed - {None} for label in self._split):
            arguments = without_plans(declared, arguments)
        self.local = {name: self._localize(name, value) for name, value in arguments.items()}

    def summed_over(self, result: Labels) -> list[int]:
        """The dimensions of the mesh on which a result is partial."""
        return [d for d, label in enumerate(self._split) if label not in (None, *result)]

    def is_first(self, dimensions: list[int]) -> bool:
        return all(self.mesh.get_local_rank(dimension) == 0 for dimension in dimensions)

    def result(self, local: Tensor, labels: Labels, kind: str | None = "sum") -> DTensor:
        """`kind` is the reduction that is still due, if any."""
        placements = self._placements(labels)
        for dimension in self.summed_over(labels) if kind else ():
            placements[dimension] = Partial(kind)
        shape = list(local.shape)
        for placement, label in zip(placements, self._split, strict=True):
            if isinstance(placement, Shard):
                shape[placement.dim] = self._sizes[label]
        stride = make_contiguous_strides_for(shape)
        return DTensor.from_local(
            local, self.mesh, placements, run_check=False, shape=torch.Size(shape), stride=stride
        )

    def _splittable_sizes(self, broadcasts: bool) -> dict[Label, int]:
        """Shards line up only where the operands agree on an axis's size."""
        found: dict[Label, list[int]] = {}
        for name, labels in self._labels.items():
            for label, size in zip(labels, self._operands[name].shape, strict=False):
                if label is not None and not (broadcasts and size == 1):
                    found.setdefault(label, []).append(size)
        return {label: s[0] for label, s in found.items() if all(size == s[0] for size in s)}

    def _labels_of(self, name: str) -> list[Label]:
        pairs = zip(self._labels.get(name, ()), self._operands[name].shape, strict=False)
        return [label if self._sizes.get(label) == size else None for label, size in pairs]

    def _choose(self, dimension: int) -> Label:
        for name in self._labels:
            for axis, label in enumerate(self._labels_of(name)):
                if label is not None and self._operands[name].placements[dimension] == Shard(axis):
                    return label
        return None

    def _placements(self, labels: Labels) -> list[Placement]:
        return [
            Shard(labels.index(label)) if label is not None and label in labels else Replicate()
            for label in self._split
        ]

    def _localize(self, name: str, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._localize(f"{name}[{part}]", item) for part, item in enumerate(value)]
        if not isinstance(value, DTensor):
            return value
        return local_part(value, self._placements(self._labels_of(name)))
