"""Clocks and memory gauges for the CPU and the GPU."""

import itertools
import statistics
import time

import torch

from .workload import Call

_BATCH_SECONDS = 0.01
_BATCHES = 21
_BUDGET_SECONDS = 0.5


def seconds_per_call(call: Call, calls: int, device: torch.device) -> float:
    if device.type == "cpu":
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    begin.record()
    for _ in range(calls):
        call()
    end.record()
    end.synchronize()
    return float(begin.elapsed_time(end)) / 1e3 / calls


def median_seconds(call: Call, device: torch.device) -> float:
    """The median of warm batches. The caller has made the first, cold call."""
    once = seconds_per_call(call, 1, device)
    calls = max(1, int(_BATCH_SECONDS / once))
    batches = min(_BATCHES, int(_BUDGET_SECONDS / (once * calls)))
    return statistics.median(
        [seconds_per_call(call, calls, device) for _ in range(batches)] or [once]
    )


def copy_rate(device: torch.device) -> float:
    """Bytes read plus bytes written per second, in a copy far larger than any cache."""
    source = torch.rand(2**26 if device.type == "cpu" else 2**28, device=device)
    target = source.clone()
    return 2 * source.nbytes / median_seconds(lambda: target.copy_(source), device)


def workspace_bytes(call: Call, device: torch.device) -> int:
    """The most memory that a call holds beyond its result."""
    if device.type != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = call()
        return torch.cuda.max_memory_allocated() - before - result.nbytes
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        result = call()
    assert profile.kineto_results is not None
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in events))) - result.nbytes
