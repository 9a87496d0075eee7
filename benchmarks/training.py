"""Times a training step of whole models beside their baselines, checking the gradients first."""

import argparse
import copy
import sys
import time
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import torch_tileops

from . import report
from .measure import relative_error
from .models import CLASSES, COMPARISONS, Comparison, Setup
from .options import add_machine_options, chosen_machine
from .timing import median_seconds, workspace_bytes

_COLUMNS = ["case", "ms", "baseline", "speed-up", "MB", "baseline MB", "error"]
# Loose, because the baseline's long float32 sums lose digits.
_TOLERANCE = 1e-2
# A host's speed drifts. So where it counts, the sides take turns, and the median pair is reported.
_TURNS = 15


class Step(NamedTuple):
    gradients: Tensor
    ms: float
    peak_mb: float


def measure(setup: Setup, device: torch.device, warm_seconds: float) -> Step:
    model = setup.model
    start = copy.deepcopy(model.state_dict())
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> Tensor:
        optimizer.zero_grad()
        logits = model(*setup.inputs)
        labels = torch.arange(len(logits), device=device) % CLASSES
        loss = functional.cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    with setup.context():
        step()
        peak = workspace_bytes(step, device)
        model.load_state_dict(start)  # so that both sides' gradients come from the same weights
        step()
        named = sorted(model.named_parameters(), key=lambda pair: pair[0])
        gradients = torch.cat([parameter.grad.flatten() for _, parameter in named])
        warm_at = time.perf_counter() + warm_seconds
        while time.perf_counter() < warm_at:  # enable() looks up the lines of its first calls.
            step()
        ms = 1e3 * median_seconds([step], device)[0]
    torch_tileops.synchronize()
    model.load_state_dict(start)
    return Step(gradients, ms, peak / 1e6)


def compare(case: Comparison, share: float, device: torch.device, compiles: bool) -> list[str]:
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(case.is_deterministic)
    setups = case.make(share, device)
    if compiles:
        torch.compiler.reset()
        setups[0].model.compile()  # A model under enable() is the same object.
    # Each switch of enable() would compile the model again.
    turns = _TURNS if case.is_bound_by_host and not compiles else 1
    steps = [[measure(setup, device, share / 3) for setup in setups] for _ in range(turns)]
    theirs, ours = sorted(steps, key=lambda pair: pair[0].ms / pair[1].ms)[turns // 2]
    error = relative_error(ours.gradients, theirs.gradients)
    if not error <= _TOLERANCE:
        raise SystemExit(f"{case.name} is wrong: error {error:.3g}, allowed {_TOLERANCE:g}")
    return [
        case.name,
        f"{ours.ms:.4g}",
        f"{theirs.ms:.4g} {case.baseline}",
        f"{theirs.ms / ours.ms:.2f}",
        f"{ours.peak_mb:.0f}",
        f"{theirs.peak_mb:.0f}",
        f"{error:.0e}",
    ]


def main() -> None:
    cases = {case.name: case for case in COMPARISONS}
    parser = argparse.ArgumentParser("python -m benchmarks.training", description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--compile", action="store_true", help="for the cases named *_enabled")
    add_machine_options(parser)
    arguments = parser.parse_args()
    for name in set(arguments.cases) - set(cases):
        parser.error(f"there is no case '{name}'; choose among {', '.join(cases)}")
    device, share = chosen_machine(parser, arguments)
    torch.set_float32_matmul_precision("high")

    rows = []
    for name in arguments.cases:
        print(name, file=sys.stderr, flush=True)
        rows.append(
            compare(cases[name], share, device, arguments.compile and name.endswith("_enabled"))
        )
    print(f"\n{report.describe_machine(device)}\n\n{report.markdown(_COLUMNS, rows)}")


if __name__ == "__main__":
    main()
