"""The host's time for a small eager call, beside that of the stock op."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator

import torch

import torch_tileops

from . import report
from .options import add_machine_options, chosen_machine

# So few that a GPU's queue holds them all, and the host never waits.
_CALLS, _BATCHES = 100, 41
Pair = tuple[str, Callable[[], object], Callable[[], object]]


def pairs(device: torch.device, has_autograd: bool) -> Iterator[Pair]:
    x = torch.rand(64, 16, device=device, requires_grad=has_autograd)
    index = torch.randint(8, (64,), device=device)
    spread, table = index[:, None].expand_as(x), x.new_zeros(8, 16)

    def stock_sum() -> torch.Tensor:
        return x.new_zeros(8, 16).index_add_(0, index, x)

    def stock_mean() -> torch.Tensor:
        return x.new_zeros(8, 16).scatter_reduce_(0, spread, x, "mean", include_self=False)

    def our_sum() -> torch.Tensor:
        return torch_tileops.scatter(x, index, 0, 8)

    yield "sum", our_sum, stock_sum
    yield "mean", lambda: torch_tileops.scatter(x, index, 0, 8, "mean"), stock_mean
    yield (
        "sum, deterministic=True",
        lambda: torch_tileops.scatter(x, index, 0, 8, deterministic=True),
        stock_sum,
    )
    yield "gather", lambda: torch_tileops.gather(x, 0, index), lambda: x.index_select(0, index)
    if has_autograd:
        yield (
            "sum and its backward pass",
            lambda: torch.autograd.grad(our_sum(), x, table),
            lambda: torch.autograd.grad(stock_sum(), x, table),
        )
    else:
        yield (
            "sum in place",
            lambda: torch_tileops.scatter_reduce_(table, 0, index, x, "sum"),
            lambda: table.index_add_(0, index, x),
        )


def microseconds(calls: list[Callable[[], object]], device: torch.device) -> list[float]:
    """They take turns, so that a busy spell of the machine falls on all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_BATCHES):
        for call, each in zip(calls, times, strict=True):
            torch_tileops.synchronize(device)
            start = time.perf_counter()
            for _ in range(_CALLS):
                call()
            each.append((time.perf_counter() - start) / _CALLS * 1e6)
    return [statistics.median(each) for each in times]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.host", description=__doc__)
    add_machine_options(parser, has_sizes=False)
    device, _ = chosen_machine(parser, parser.parse_args())
    rows = [
        [
            name,
            "yes" if has_autograd else "no",
            *(f"{us:.1f}" for us in microseconds(calls, device)),
        ]
        for has_autograd in (False, True)
        for name, *calls in pairs(device, has_autograd)
    ]
    table = report.markdown(["call", "autograd", "µs", "stock op"], rows)
    print(f"{report.describe_machine(device)}\n\n{table}")


if __name__ == "__main__":
    main()
