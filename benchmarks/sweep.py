"""Times seeded random scatters beside their peers, to find shapes where a peer is faster."""

import argparse
import math
import random
import sys
from pathlib import Path

import torch

from torch_tileops import Reduce

from . import report
from .measure import Result, measure
from .options import add_case_options, add_machine_options, chosen_machine
from .scatters import Bins, N
from .timing import copy_rate
from .workload import Case

_FEWEST_ELEMENTS, _MOST_BINS, _WIDEST = 1000, 2**24, 4096
_FEWEST_COMPILED_ELEMENTS = 2**20
_MOST_BRIEF_ELEMENTS = 2**24
_NOISE = 1.05  # A peer must win by this factor to count as faster.
_INDEX_TYPES = torch.int8, torch.uint8, torch.int16, torch.uint16, torch.int32
_FLOATS = (*[torch.float32] * 4, torch.bfloat16, torch.float64)


def draw_shape(draw: random.Random, share: float) -> Bins:
    def log_uniform(low: float, high: float) -> int:
        return round(math.exp(draw.uniform(math.log(low), math.log(max(low, high)))))

    elements = log_uniform(_FEWEST_ELEMENTS, N * share)
    layout = draw.choice(["scalar", "scalar", "first", "first", "middle", "last"])
    widest = min(_WIDEST, elements / 16)
    width = log_uniform(2, widest) if layout in ("first", "middle") else None
    if width and draw.random() < 0.5:
        width = 1 << (width.bit_length() - 1)
    planes = log_uniform(2, widest / (width or 1)) if layout in ("middle", "last") else None
    columns = (width or 1) * (planes or 1)
    length = elements // columns
    bins = log_uniform(1, min(_MOST_BINS * share, N * share / columns, 4 * length))

    sums: list[Reduce] = ["sum"] * 5
    others: list[Reduce] = ["mean", "mean", "amax", "amin", "prod"]
    reduce = draw.choice(sums + others)
    types = [*_FLOATS, *[torch.float16] * (length <= 2**22)]  # longer float16 sums overflow
    if reduce != "mean":
        types.append(torch.int32 if length <= 2**24 else torch.int64)
    narrowest = next(dtype for dtype in _INDEX_TYPES if bins - 1 <= torch.iinfo(dtype).max)
    return Bins(
        bins,
        draw.choice([narrowest, narrowest, torch.int64]),
        draw.choice(["uniform"] * 3 + ["graph", "graph", "zipf", "zipf", "hot"]),
        reduce,
        draw.choice(types),
        length,
        width,
        planes=planes,
        is_sorted=draw.random() < 0.2,
    )


def worthwhile(peers: list[str], shape: Bins) -> set[str]:
    """The peers that might beat the plain eager op on this shape.

    Inductor compiles only sums, and slows small calls. torch_scatter's sums and means are the
    eager op.
    """
    is_long_sum = shape.reduce == "sum" and shape.elements >= _FEWEST_COMPILED_ELEMENTS
    # With many half-precision values in a bin, Inductor's autotuning alone takes minutes.
    crowds_halves = shape.dtype.itemsize == 2 and shape.length > 2**14 * shape.bins
    may_gain = {
        "inductor": is_long_sum and not crowds_halves,
        "partitioned": is_long_sum and not crowds_halves,
        "torch_scatter": shape.reduce not in ("sum", "mean"),
    }
    return {peer for peer in peers if may_gain.get(peer, True)}


def describe(shape: Bins) -> str:
    sizes = "x".join(str(size) for size in (shape.planes, shape.length, shape.width) if size)
    types = [str(dtype).removeprefix("torch.") for dtype in (shape.dtype, shape.index_type)]
    order = f"{'sorted ' * shape.is_sorted}{shape.skew}"
    dim = int(shape.planes is not None)
    return f"{shape.reduce} {sizes} {types[0]}, dim {dim} into {shape.bins}, {order} {types[1]}"


def write_map(path: Path, machine: str, shapes: list[Bins], results: list[Result]) -> None:
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, has_rows in zip(panels, (False, True), strict=True):
        timed = [
            (shape.elements, shape.bins, result.speed_up)
            for shape, result in zip(shapes, results, strict=True)
            if (shape.width is not None) == has_rows and result.speed_up
        ]
        elements, bins, gains = zip(*timed, strict=True) if timed else ((), (), ())
        dots = axes.scatter(
            elements, bins, c=gains, cmap="RdBu", norm=LogNorm(1 / 8, 8), edgecolors="gray"
        )
        title = "dim first or in the middle" if has_rows else "scalars, or dim last"
        axes.set(xscale="log", yscale="log", xlabel="elements", title=title)
    panels[0].set_ylabel("bins")
    bar = figure.colorbar(dots, label="speed-up over the fastest peer", extend="both")
    bar.set_ticks([2**power for power in range(-3, 4)], minor=False)
    bar.ax.yaxis.set_major_formatter("{x:g} x")
    bar.minorticks_off()
    figure.suptitle(machine, fontsize="medium")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="the cases to run; default: 0 to 199")
    parser.add_argument("--seed", type=int, default=0, help="another one draws other cases")
    add_machine_options(parser)
    add_case_options(parser)
    arguments = parser.parse_args()
    device, share = chosen_machine(parser, arguments)
    torch.ops.torch_tileops._force_strategy(arguments.strategy)
    rate, machine = copy_rate(device), report.describe_machine(device)

    shapes, results = [], []
    for number in arguments.numbers or range(200):
        shapes.append(draw_shape(random.Random(f"{arguments.seed} {number}"), share))
        is_brief = arguments.graph or shapes[-1].elements <= _MOST_BRIEF_ELEMENTS
        case = Case(f"{number}: {describe(shapes[-1])}", shapes[-1], is_brief)
        print(case.name, file=sys.stderr, flush=True)
        peers = worthwhile(arguments.peers, shapes[-1])
        results.append(measure(case, 1, device, rate, peers.__contains__))

    slower = [result for result in results if (result.speed_up or 1) * _NOISE < 1]
    print(f"\n{machine}\n\n{report.summary(results)} {len(slower)} of {len(results)} are slower.")
    if slower:
        print(f"\n{report.table(sorted(slower, key=lambda result: result.speed_up or 1))}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    stem = arguments.out / f"sweep_{device.type}"
    report.write_json(stem.with_suffix(".json"), machine, results)
    print(f"Wrote {stem}.json")
    if any(result.speed_up for result in results):  # The map needs a peer.
        write_map(stem.with_suffix(".png"), machine, shapes, results)
        print(f"Wrote {stem}.png")


if __name__ == "__main__":
    main()
