"""Times every GPU strategy on the sweep's cases, in CUDA graphs, and judges the choice."""

import argparse
import dataclasses
import json
import random
from pathlib import Path
from typing import Any

import torch

from . import report
from .cases import GROUPS
from .measure import relative_error
from .options import SCATTER_STRATEGIES, add_machine_options, chosen_machine
from .scatters import Bins
from .sweep import describe, draw_shape
from .timing import in_cuda_graph, seconds_per_call

GOOD_ENOUGH = 1.15  # times the best strategy's time
_MOST_ELEMENTS_REPEATED = 2**22
ops = torch.ops.torch_tileops


def time_strategies(shape: Bins, device: torch.device) -> dict[str, Any]:
    """Nanoseconds for each strategy that can do the call, and which of them it takes by itself."""
    torch.manual_seed(0)
    work = shape(1, device)
    calls = 5 if shape.elements <= _MOST_ELEMENTS_REPEATED else 1
    times, chosen, expected = {}, None, work.ours()
    for forced in None, *SCATTER_STRATEGIES:
        if forced in times:
            continue
        ops._force_strategy(forced)
        replay = in_cuda_graph(work.ours, calls)
        taken = ops._last_strategy().partition("/")[0]
        if forced not in (None, taken):
            continue
        if not relative_error(replay(), expected) <= 2 * work.tolerance:
            raise SystemExit(f"{taken} disagrees with the others on: {describe(shape)}")
        times[taken] = min(seconds_per_call(replay, 2, device) for _ in range(2)) * 1e9 / calls
        chosen = chosen or taken
    ops._force_strategy(None)
    if torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[0] / 2:
        torch.cuda.empty_cache()  # Each graph had a pool of its own, which a capture cannot free.
    return {"chosen": chosen, "nanoseconds": times}


def named_shapes() -> list[Bins]:
    """Those of the kind that the sweep draws."""
    shapes = [case.make for group in GROUPS.values() for case in group]
    plain = (shape for shape in shapes if isinstance(shape, Bins))
    return [
        s for s in plain if not (s.batch or s.has_plan or s.deterministic or s.spread is not None)
    ]


def limits_of(device: torch.device, processors: int | None) -> list[float]:
    """The fields of DeviceLimits."""
    gpu: Any = torch.cuda.get_device_properties(device)
    peak = 2e-6 * gpu.memory_clock_rate * gpu.memory_bus_width / 8
    sizes = gpu.warp_size, gpu.shared_memory_per_block_optin, gpu.L2_cache_size
    return [processors or gpu.multi_processor_count, *sizes, peak]


def verdict(losses: list[float]) -> str:
    """From each case's time with the chosen strategy, over its time with the best."""
    share = sum(loss <= GOOD_ENOUGH for loss in losses) / len(losses)
    mean = torch.tensor(losses).log().mean().exp()
    return (
        f"The choice is within {GOOD_ENOUGH} x of the best in {share:.1%} of {len(losses)} cases. "
        f"It takes {mean:.3f} x in the geometric mean, and {max(losses):.1f} x at worst."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.strategies", description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of the sweep")
    parser.add_argument("--cases", type=int, default=200, help="of each seed")
    parser.add_argument("--named", action="store_true", help="add the named scatters")
    parser.add_argument("--out", type=Path, default=Path("results/strategies.json"))
    add_machine_options(parser)
    arguments = parser.parse_args()
    device, share = chosen_machine(parser, arguments)
    if device.type == "cpu":
        parser.error("it needs a GPU")

    seeds = [f"{seed} {number}" for seed in arguments.seeds for number in range(arguments.cases)]
    shapes = [(draw_shape(random.Random(seed), share), False) for seed in seeds]
    shapes += [(shape, True) for shape in named_shapes() if arguments.named]
    cases: list[dict[str, Any]] = [
        {"shape": dataclasses.asdict(shape), "is_named": is_named, **time_strategies(shape, device)}
        for shape, is_named in shapes
    ]
    machine, limits = report.describe_machine(device), limits_of(device, arguments.processors)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    measured = {"machine": machine, "limits": limits, "cases": cases}
    arguments.out.write_text(json.dumps(measured, default=str))
    losses = [c["nanoseconds"][c["chosen"]] / min(c["nanoseconds"].values()) for c in cases]
    print(f"{machine}, {limits[0]} SMs\n{verdict(losses)}\nWrote {arguments.out}")


if __name__ == "__main__":
    main()
