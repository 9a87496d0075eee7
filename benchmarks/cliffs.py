"""Looks for data that makes a call slow: times each call on hostile data and on uniform data."""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import torch_tileops

from .options import add_machine_options, chosen_machine
from .timing import seconds_per_call
from .workload import Call

LIMIT = 10  # A slowdown beyond this factor is a cliff.

# Hostile indices, made from each entry's position `at`, a uniform random index `even`, and the
# number of bins.
INDICES: dict[str, Callable[[Tensor, Tensor, int], Tensor]] = {
    "one bin": lambda at, even, bins: at * 0 + bins // 2,
    "two bins in turn": lambda at, even, bins: at % 2 * (bins // 2),
    "two bins": lambda at, even, bins: even % 2 * (bins - 1),
    "16 neighbours": lambda at, even, bins: even % 16 % bins,
    "half in one bin": lambda at, even, bins: even * (even.flip(0) % 2),
    "late crowd": lambda at, even, bins: even.where(at % 16384 < 4096, at % 2),
    "sorted": lambda at, even, bins: even.sort().values,
    "runs of 128": lambda at, even, bins: even[at // 128],
    "pairs by stretch": lambda at, even, bins: (even[at // 512] + at % 2) % bins,
    "every 32nd bin": lambda at, even, bins: even // 32 * 32,
    "every 1024th bin": lambda at, even, bins: even // 1024 * 1024,
    "out of range": lambda at, even, bins: even + bins,
}
# Hostile values, made from uniform ones. Each runs with a uniform index, and with only two bins.
VALUES: dict[str, Callable[[Tensor], Tensor]] = {
    "tiny": lambda x: x * 1e-35,
    "rising": lambda x: x.sort(0).values,
    "wide-ranging": lambda x: x * (x.flip(0) * 40 - 40).exp2(),
    "any exponent": lambda x: x * (x.flip(0) * 220 - 220).exp2(),
    "NaN": lambda x: x * math.nan,
}


class Kind(NamedTuple):
    """A call without its data. `prepare(values, index, bins)` gives the call to time."""

    name: str
    shape: tuple[int, ...]  # of the values
    bins: int
    dtype: torch.dtype
    prepare: Callable[[Tensor, Tensor, int], Call]


def _scatter(name: str, x: Tensor, index: Tensor, bins: int, **options: Any) -> Call:
    op = getattr(torch_tileops, name)
    return partial(op, x, index, 0, bins, out_of_range="skip", **options)


def _messages(x: Tensor, index: Tensor, bins: int) -> Call:
    return _scatter("scatter", x[:bins], index, bins, src_index=index.flip(0), weight=x[:, 0])


def _message_step(reduce: str, x: Tensor, index: Tensor, bins: int) -> Call:
    rows, weight = x[:bins].clone().requires_grad_(), x[:, 0].clone().requires_grad_()
    options = {"reduce": reduce, "src_index": index.flip(0), "weight": weight}
    forward = _scatter("scatter", rows, index, bins, **options)
    return lambda: torch.autograd.grad(forward(), (rows, weight), x[:bins])


def _dots(x: Tensor, index: Tensor, bins: int) -> Call:
    ends = x[:bins], index, x[:bins], index.flip(0)
    return partial(torch_tileops.gather_dot, *ends, out_of_range="skip")


def _histogram(x: Tensor, index: Tensor, bins: int) -> Call:
    """Half of the values lie on an edge."""
    return partial(torch_tileops.histogram, index + x * (x > 0.5), bins, (0, bins))


def _factorize(x: Tensor, index: Tensor, bins: int) -> Call:
    return partial(torch_tileops.factorize, index, bins)


def _in_place(x: Tensor, index: Tensor, bins: int) -> Call:
    target = x.new_zeros(bins, *x.shape[1:])
    return partial(torch_tileops.scatter_reduce_, target, 0, index, x, "sum", out_of_range="skip")


def _atomic(name: str, x: Tensor, index: Tensor, bins: int, **options: Any) -> Call:
    target, op = x.new_zeros(bins), getattr(torch_tileops, name)
    operands = (x % 2, 1 - x % 2) if name == "atomic_cas" else (x,)
    return lambda: op(target.zero_(), index, *operands, **options)


def _tiles(name: str, step: int, x: Tensor, index: Tensor, bins: int) -> Call:
    side, op = math.isqrt(bins), getattr(torch_tileops, name)
    target = x.new_zeros(side * step + x.shape[1], side * step + x.shape[2])
    places = index // side, index % side
    return lambda: op(target.zero_(), places, x, step=(step, step))


def kinds() -> Iterator[Kind]:
    def kind(name: str, shape: tuple[int, ...], bins: int, type_name: str, prepare: Any) -> Kind:
        label = f"{name} of {type_name} {list(shape)} into {bins}"
        return Kind(label, shape, bins, getattr(torch, type_name), prepare)

    reductions = [("sum", name) for name in ("float32", "bfloat16", "float64", "int32", "int64")]
    reductions += [("mean", "float32"), ("prod", "float32"), ("amax", "float32"), ("amax", "int64")]
    shapes: list[tuple[tuple[int, ...], int]]
    shapes = [((2**25,), bins) for bins in (16, 256, 4096, 25_000, 56_000, 2**20)]
    shapes += [((2**20,), 2**18), ((2**23, 3), 2000), ((2**23, 3), 2**17), ((2**15, 24), 2**16)]
    shapes += [((2**20, 16), 2**17), ((2**16, 64), 2**14), ((2**14, 300), 2**13)]
    shapes += [((24_000,), 4096), ((2**13, 31), 500), ((2**13, 64), 2000)]
    for (shape, bins), (reduce, name) in itertools.product(shapes, reductions):
        yield kind(reduce, shape, bins, name, partial(_scatter, "scatter", reduce=reduce))
    for (shape, bins), name in itertools.product(shapes, ("float32", "float64")):
        yield kind("exact sum", shape, bins, name, partial(_scatter, "scatter", exact=True))
    for op in "scatter_max", "scatter_softmax", "scatter_var":
        yield kind(op, (2**20, 8), 2**16, "float32", partial(_scatter, op))
    yield kind("messages", (2**20, 64), 2**16, "float32", _messages)
    yield kind("scatter_max", (2**23,), 2**20, "float32", partial(_scatter, "scatter_max"))
    yield kind("messages", (2**22, 2), 2**18, "float32", _messages)
    for reduce in "sum", "amax":
        name = f"a step of {reduce} of messages"
        yield kind(name, (2**20, 64), 2**16, "float32", partial(_message_step, reduce))
    yield kind("gather_dot", (2**20, 64), 2**16, "float32", _dots)
    for bins in 256, 2**20:
        yield kind("histogram", (2**24,), bins, "float32", _histogram)
        yield kind("factorize", (2**22,), bins, "float32", _factorize)
    yield kind("a sum in place", (2**16, 64), 2**22, "float32", _in_place)

    atomics = [("add", name) for name in ("int32", "int64", "float32", "int16", "bfloat16")]
    atomics += [("max", "float32"), ("xor", "int8"), ("xchg", "int32"), ("cas", "int32")]
    for length, bins in (2**15, 1000), (2**23, 1000), (2**23, 2**20):
        for update, name in atomics:
            op = f"atomic_{update}"
            yield kind(op, (length,), bins, name, partial(_atomic, op))
        ordered = partial(_atomic, "atomic_add", memory_order="acq_rel")
        yield kind("atomic_add, acq_rel,", (length,), bins, "int32", ordered)
    updates = [("add", "float32"), ("add", "bfloat16"), ("add", "int16"), ("max", "float32")]
    tilings = [(2**12, 16, 16), (2**14, 4, 4), (2**19, 4, 4), (2**12, 64, 64), (2**14, 32, 1)]
    for (count, side, step), (update, name) in itertools.product(tilings, updates):
        op, bins = f"tile_atomic_{update}", count if step > 1 else 2**20
        prepare = partial(_tiles, op, step)
        yield kind(f"{op}, step {step},", (count, side, side), bins, name, prepare)


def slowdowns(kind: Kind, share: float, device: torch.device) -> tuple[float, dict[str, float]]:
    """The seconds on uniform data, and by what factor each hostile pattern takes longer."""
    torch.manual_seed(0)
    length, bins = int(kind.shape[0] * share), kind.bins
    at, even = torch.arange(length, device=device), torch.randint(bins, (length,), device=device)
    values = torch.rand(length, *kind.shape[1:], device=device)
    values = values + 0.5 if kind.dtype.is_floating_point else values * 100 + 1

    def seconds(x: Tensor, index: Tensor) -> float:
        call = kind.prepare(x.to(kind.dtype), index.int(), bins)
        return min(seconds_per_call(call, 2, device) for _ in range(2))

    times = {name: seconds(values, make(at, even, bins)) for name, make in INDICES.items()}
    for name, change in VALUES.items() if kind.dtype.is_floating_point else ():
        changed = change(values)
        times[name] = seconds(changed, even)
        times[f"{name}, two bins"] = seconds(changed, even % 2)
    base = seconds(values, even)
    return base, {name: time / base for name, time in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("words", nargs="*", help="only the calls whose name holds one of these")
    add_machine_options(parser)
    arguments = parser.parse_args()
    device, share = chosen_machine(parser, arguments)
    worst = []
    for kind in kinds():
        if arguments.words and not any(word in kind.name for word in arguments.words):
            continue
        base, found = slowdowns(kind, share, device)
        names = sorted(found, key=found.__getitem__, reverse=True)[:3]
        worst.append(found[names[0]])
        slowest = "; ".join(f"{found[name]:.1f} x {name}" for name in names)
        strategy = torch.ops.torch_tileops._last_strategy()
        print(f"{kind.name} ({strategy}, {base * 1e3:.3f} ms): {slowest}", flush=True)
    cliffs = sum(ratio > LIMIT for ratio in worst)
    print(f"{cliffs} of {len(worst)} calls exceed {LIMIT} x; the worst takes {max(worst):.1f} x")


if __name__ == "__main__":
    main()
