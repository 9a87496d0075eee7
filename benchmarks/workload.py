"""What a benchmark case is made of."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Call = Callable[[], Tensor]


@dataclass(frozen=True)
class Workload:
    ours: Call
    inputs: tuple[Tensor, ...]  # what the floor reads
    expected: Call  # at 64 bits
    tolerance: float  # on the norm of the error, relative to the result's
    peers: Callable[[], dict[str, Call]]  # lazy, since they need int64 copies of the index
    # Where many results are right, what they all have in common.
    comparable: Callable[[Tensor], Tensor] = lambda result: result


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[float, torch.device], Workload]  # from a share of the full size
