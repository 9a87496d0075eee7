"""Times random calls of each overridden stock op, on the stock kernel and on ours.

It judges the rules in csrc/ops/overrides/gains.cpp: a call that they take must not be slower.
"""

import argparse
import json
import math
import random
import statistics
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch

import torch_tileops

from . import report
from .options import add_machine_options, chosen_machine
from .timing import seconds_per_call
from .workload import Call

_NOISE = 1.05
aten = torch.ops.aten


@dataclass(frozen=True)
class Shape:
    """`length` rows of `width` into `bins`, in each of `planes`, by an even int64 index."""

    op: str
    planes: int
    length: int
    width: int
    bins: int
    dtype: str
    reduce: str
    is_deterministic: bool
    has_index_per_element: bool


class Operands:
    """They have no axis of size 1, as some stock kernels are much faster without."""

    def __init__(self, shape: Shape, device: torch.device) -> None:
        before, after = ([size] * (size > 1) for size in (shape.planes, shape.width))
        dtype = getattr(torch, shape.dtype)
        self.shape, self.dim = shape, len(before)
        self.x = torch.rand([*before, shape.length, *after], dtype=dtype, device=device)
        self.table = self.x.new_zeros([*before, shape.bins, *after])
        self.line = torch.randint(shape.bins, (shape.length,), device=device)
        self.subscript = [*[None] * self.dim, self.line]
        self.spread = self.line.view(-1, *[1] * len(after)).expand_as(self.x)
        if shape.has_index_per_element:
            self.spread = torch.randint(shape.bins, self.x.shape, device=device)
        self.rows = self.x.view(-1, shape.width)


def _bags(a: Operands) -> Call:
    bags = torch.arange(len(a.line), device=a.x.device) // 8
    sizes = bags.bincount()
    arguments = a.rows[: len(sizes)], a.line, bags, sizes, sizes, a.shape.bins, False, 0, None
    return partial(aten._embedding_bag_dense_backward, *arguments)


def _segments(a: Operands) -> Call:
    offsets = torch.searchsorted(a.line.sort().values, torch.arange(a.shape.bins + 1).to(a.line))
    return partial(torch.segment_reduce, a.x, a.shape.reduce.removeprefix("a"), offsets=offsets)


OPS: dict[str, Callable[[Operands], Call]] = {
    "scatter_add": lambda a: partial(a.table.scatter_add_, a.dim, a.spread, a.x),
    "scatter_reduce": lambda a: partial(
        a.table.scatter_reduce_, a.dim, a.spread, a.x, a.shape.reduce
    ),
    "index_add": lambda a: partial(a.table.index_add_, a.dim, a.line, a.x),
    "index_reduce": lambda a: partial(a.table.index_reduce_, a.dim, a.line, a.x, a.shape.reduce),
    "index_put": lambda a: partial(aten.index_put_, a.table, a.subscript, a.x, True),
    "gather": lambda a: partial(a.table.gather, a.dim, a.spread),
    "index_select": lambda a: partial(a.table.index_select, a.dim, a.line),
    "index": lambda a: partial(aten.index.Tensor, a.table, a.subscript),
    "embedding": lambda a: partial(
        aten.embedding_dense_backward, a.rows, a.line, a.shape.bins, -1, False
    ),
    "embedding_bag": _bags,
    "segment_reduce": _segments,
    "bincount": lambda a: partial(a.line.bincount, minlength=a.shape.bins),
    "histc": lambda a: partial(a.x.histc, min(a.shape.bins, 4096), 0, 1),
}
_ONE_PLANE = "embedding", "embedding_bag", "segment_reduce", "bincount", "histc"
_BY_ELEMENT = "scatter_add", "scatter_reduce", "gather"
_REDUCTIONS = {"scatter_reduce": ["mean", "amax", "prod"], "index_reduce": ["mean", "amax", "prod"]}
_REDUCTIONS["segment_reduce"] = ["sum", "mean", "amax"]


def draw_shape(op: str, draw: random.Random, share: float) -> Shape:
    def size(low: float, high: float) -> int:
        return round(math.exp(draw.uniform(math.log(low), math.log(max(low, high)))))

    most, is_flat = 2**27 * share, op in ("bincount", "histc")
    elements = size(2**13, most)
    width = 1 if is_flat or draw.random() < 0.25 else min(size(2, 2048), elements // 8)
    width = width if width < 16 or draw.random() < 0.3 else width // 8 * 8
    planes = 1 if op in _ONE_PLANE or draw.random() < 0.8 else size(2, elements / width / 8)
    length = max(elements // width // planes, 2)
    # A stock kernel can take seconds on a crowded bin.
    bins = size(max(length / 2**14, 2), min(16 * length, most / width / planes))
    dtype = "float32" if is_flat else draw.choice(["float32", "float32", "bfloat16"])
    is_deterministic = op in ("scatter_add", "index_add") and draw.random() < 0.15
    reduce = draw.choice(_REDUCTIONS.get(op, ["sum"]))
    per_element = op in _BY_ELEMENT and draw.random() < 0.2
    return Shape(op, planes, length, width, bins, dtype, reduce, is_deterministic, per_element)


def time_shape(shape: Shape, device: torch.device) -> dict[str, float]:
    """The seconds on each kernel, and whether the rules take the call."""
    call = OPS[shape.op](Operands(shape, device))

    def seconds() -> float:
        once = seconds_per_call(call, 1, device)
        calls = min(int(1e-3 / once) + 1, 10)
        return once if once > 0.02 else min(seconds_per_call(call, calls, device) for _ in range(3))

    torch.use_deterministic_algorithms(shape.is_deterministic)
    stock = seconds()
    with torch_tileops.enable():
        call()
        is_taken = torch_tileops.report().splitlines()[1].endswith("  torch_tileops")
        torch.ops.torch_tileops._force_overrides(True)
        for _ in range(100 if stock < 1e-4 else 0):  # until its calls are no longer traced
            call()
        ours = seconds()
        torch.ops.torch_tileops._force_overrides(False)
    return {"stock": stock, "ours": ours, "is_taken": is_taken}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.overrides", description=__doc__)
    parser.add_argument("ops", nargs="*", default=list(OPS), help=", ".join(OPS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=100, help="of each op")
    parser.add_argument("--out", type=Path, default=Path("results/overrides.json"))
    add_machine_options(parser)
    arguments = parser.parse_args()
    device, share = chosen_machine(parser, arguments)
    print(f"{report.describe_machine(device)}\n")
    print(
        "| op | taken | mean gain | slower | least gain | left, with a gain of 2 |\n|"
        + " --- |" * 6
    )
    cases = []
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    for op in arguments.ops:
        seeds = (f"{arguments.seed} {op} {number}" for number in range(arguments.cases))
        shapes = [draw_shape(op, random.Random(seed), share) for seed in seeds]
        timed = [asdict(shape) | time_shape(shape, device) for shape in shapes]
        gains = [case["stock"] / case["ours"] for case in timed if case["is_taken"]]
        missed = sum(case["stock"] > 2 * case["ours"] and not case["is_taken"] for case in timed)
        mean, least = statistics.geometric_mean(gains or [1]), min(gains, default=1)
        slower = sum(gain * _NOISE < 1 for gain in gains)
        print(
            f"| {op} | {len(gains)} | {mean:.1f} | {slower} | {least:.2f} | {missed} |", flush=True
        )
        cases += timed
        arguments.out.write_text(json.dumps(cases))


if __name__ == "__main__":
    main()
