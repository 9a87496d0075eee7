"""What a benchmark case is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# It returns a tensor, or a tuple of them.
Call = Callable[[], Any]


def tensors_of(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else tuple(result)


@dataclass(frozen=True)
class Workload:
    """One case's data, and the calls on it.

    Attributes:
        ours: The call to torch_tileops.
        inputs: The tensors that it must read. With its result, their bytes give the memory floor:
            the time that a plain copy would need to move as much.
        expected: The right result, computed in float64 where rounding matters.
        tolerance: The largest norm of the error, relative to the norm of the result.
        peers: Makes the other libraries' calls for the same work, by name. It is a function
            because they need an int64 copy of the index.
        comparable: Turns a result into the form that is checked. Where several results are right,
            as for atomics in any order, it gives the same form for all of them.
    """

    ours: Call
    inputs: tuple[Tensor, ...]
    expected: Call
    tolerance: float
    peers: Callable[[], dict[str, Call]]
    comparable: Callable[[Any], Any] = lambda result: result


@dataclass(frozen=True)
class Case:
    """`make(share, device)` draws the data, at `share` times the full size.

    A case that `is_brief` is timed in a CUDA graph, since it would show only the host's time.
    """

    name: str
    make: Callable[[float, torch.device], Workload]
    is_brief: bool = False
