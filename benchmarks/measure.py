"""Checks and times one case."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import torch_tileops

from .timing import (
    in_cuda_graph,
    median_seconds,
    seconds_per_call,
    waits_for_the_gpu,
    workspace_bytes,
)
from .workload import Case, tensors_of

# A peer is tried on this share of a case first, and left out if it would need too long for all.
_TRIAL_SHARE = 1 / 256
_HOPELESS_SECONDS = 1.5
# A trial of these would cost a second compilation.
_COMPILED_PEERS = "inductor", "inductor_sort", "partitioned", "triton"
_COMPARED_AT_ONCE = 2**26
_CALLS_IN_A_GRAPH = 10


@dataclass(frozen=True)
class Result:
    name: str
    strategy: str
    ms: float
    floor_ms: float
    error: float
    workspace_mb: float
    peer_ms: dict[str, float]
    peer_errors: dict[str, float]

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peer_ms, key=self.peer_ms.__getitem__, default=None)

    @property
    def speed_up(self) -> float | None:
        return min(self.peer_ms.values()) / self.ms if self.peer_ms else None


def relative_error(result: Any, expected: Any) -> float:
    """The largest over the tensors of a result. NaN counts as infinite."""
    errors = map(_norm_of_error, tensors_of(result), tensors_of(expected))
    return max(math.inf if math.isnan(error) else error for error in errors)


def _norm_of_error(result: Tensor, expected: Tensor) -> float:
    """The norm of the difference, over the norm of `expected`.

    It works in pieces, since a large result leaves no room for its copies in float64.
    """
    alike = torch.broadcast_tensors(result, expected)  # Flat pieces would hide a wrong shape.
    pieces = (tensor.reshape(-1).split(_COMPARED_AT_ONCE) for tensor in alike)
    squares = torch.zeros(2, dtype=torch.float64, device=result.device)
    for found, wanted in zip(*pieces, strict=True):
        exact = wanted.double()
        squares += torch.stack([(found - exact).norm(), exact.norm()]) ** 2
    return float((squares[0] / squares[1].clamp_min(1e-300)).sqrt())


def hopeless_peers(case: Case, share: float, device: torch.device) -> set[str]:
    """The peers that are too slow to time: on a GPU, some take minutes on a crowded bin."""
    hopeless = set()
    for name, call in case.make(share * _TRIAL_SHARE, device).peers().items():
        if name not in _COMPILED_PEERS:
            call()
            if seconds_per_call(call, 1, device) / _TRIAL_SHARE > _HOPELESS_SECONDS:
                hopeless.add(name)
    return hopeless


def measure(
    case: Case, share: float, device: torch.device, rate: float, wants_peer: Callable[[str], bool]
) -> Result:
    """`rate` is the device's copy rate in bytes a second. A wrong result ends the program."""
    torch.manual_seed(0)
    work = case.make(share, device)
    expected, result = work.comparable(work.expected()), work.ours()
    strategy = torch.ops.torch_tileops._last_strategy()
    torch_tileops.synchronize()
    error = relative_error(work.comparable(result), expected)
    if not error <= work.tolerance:
        raise SystemExit(f"{case.name} is wrong: error {error:.3g}, allowed {work.tolerance:g}")
    floor_bytes = sum(tensor.nbytes for tensor in (*work.inputs, *tensors_of(result)))
    del result

    peers = {name: call for name, call in work.peers().items() if wants_peer(name)}
    hopeless = hopeless_peers(case, share, device) if peers and device.type != "cpu" else set()
    peers = {name: call for name, call in peers.items() if name not in hopeless}
    peer_errors = {
        name: relative_error(work.comparable(call()), expected) for name, call in peers.items()
    }
    timed, calls = [work.ours, *peers.values()], 1
    if case.is_brief and device.type != "cpu":
        peers = {name: call for name, call in peers.items() if not waits_for_the_gpu(call)}
        calls = _CALLS_IN_A_GRAPH
        timed = [in_cuda_graph(call, calls) for call in (work.ours, *peers.values())]
    ms, *peer_ms = (1e3 * time / calls for time in median_seconds(timed, device))
    return Result(
        name=case.name,
        strategy=strategy,
        ms=ms,
        floor_ms=1e3 * floor_bytes / rate,
        error=error,
        workspace_mb=workspace_bytes(work.ours, device) / 1e6,
        peer_ms=dict(zip(peers, peer_ms, strict=True)),
        peer_errors=peer_errors,
    )
