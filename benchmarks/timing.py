"""Clocks and memory gauges for the CPU and the GPU."""

import contextlib
import itertools
import math
import statistics
import time
from typing import Any

import torch
from torch import Tensor

import torch_tileops

from .workload import Call, tensors_of

_BATCH_SECONDS = 0.004
_BATCHES = 15
_BUDGET_SECONDS = 0.5
# A peer that takes this many times as long as the fastest peer is not timed again.
_FAR_BEHIND = 4


def seconds_per_call(call: Call, calls: int, device: torch.device) -> float:
    if device.type == "cpu":
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()  # so that the clock does not start on an idle GPU
    begin.record()
    for _ in range(calls):
        call()
    end.record()
    end.synchronize()
    return float(begin.elapsed_time(end)) / 1e3 / calls


def in_cuda_graph(call: Call, calls: int) -> Call:
    """Replays so many calls. They run in the current stream's context, which may be a green one."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    with torch.cuda.stream(
        torch.cuda.Stream() if stream == torch.cuda.default_stream() else stream
    ):
        graph.capture_begin()
        for _ in range(calls - 1):
            call()
        result = call()
        graph.capture_end()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


def waits_for_the_gpu(call: Call) -> bool:
    """Then no graph can hold it."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        call()
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def median_seconds(calls: list[Call], device: torch.device) -> list[float]:
    """Each call's median time over several batches. `calls` is ours, then the peers.

    Each must have run once before, to warm up. They take turns, so that a busy spell of the
    machine falls on all alike.
    """
    once = [seconds_per_call(call, 1, device) for call in calls]
    times: list[list[float]] = [[] for _ in calls]
    for batch in range(1, _BATCHES + 1):
        best_peer = min((min(each) for each in times[1:] if each), default=math.inf)
        for call, first, each in zip(calls, once, times, strict=True):
            is_behind = call is not calls[0] and min(each, default=0) > _FAR_BEHIND * best_peer
            if batch * first <= _BUDGET_SECONDS and not is_behind:
                each.append(seconds_per_call(call, max(1, int(_BATCH_SECONDS / first)), device))
    return [statistics.median(each or [first]) for first, each in zip(once, times, strict=True)]


def stock_and_enabled(call: Call, device: torch.device) -> tuple[list[Any], list[float]]:
    """Its results and its median seconds, without `enable()` and then with it."""
    results, seconds = [], []
    for switch in contextlib.nullcontext, torch_tileops.enable:
        with switch():
            results.append(call())
            seconds += median_seconds([call], device)
    return results, seconds


def copy_rate(device: torch.device) -> float:
    """Bytes read plus bytes written per second, in a copy far larger than any cache."""
    source = torch.rand(2**26 if device.type == "cpu" else 2**28, device=device)
    target = source.clone()
    return 2 * source.nbytes / median_seconds([lambda: target.copy_(source)], device)[0]


def _bytes_in(result: Tensor | tuple[Tensor, ...]) -> int:
    return sum(tensor.nbytes for tensor in tensors_of(result))


def workspace_bytes(call: Call, device: torch.device) -> int:
    """The most memory that a call holds beyond its result."""
    if device.type != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = call()
        return torch.cuda.max_memory_allocated() - before - _bytes_in(result)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        result = call()
    assert profile.kineto_results is not None
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in events))) - _bytes_in(result)
