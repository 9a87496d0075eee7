"""Runs benchmark cases beside their peers and the memory floor, checking each result first."""

import argparse
import sys
from dataclasses import replace

import torch

from . import report
from .cases import GROUPS
from .measure import measure
from .options import add_case_options, add_machine_options, chosen_machine
from .timing import copy_rate

CASES = {case.name: case for group in GROUPS.values() for case in group}


def parse_arguments() -> tuple[argparse.Namespace, torch.device, float]:
    names = f"groups ({', '.join(GROUPS)}) or cases ({', '.join(CASES)})"
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", default=["few_bins"], help=names)
    add_machine_options(parser)
    add_case_options(parser)
    arguments = parser.parse_args()
    for name in arguments.cases:
        if name not in GROUPS and name not in CASES:
            parser.error(f"there is no case '{name}'; choose among the {names}")
    return arguments, *chosen_machine(parser, arguments)


def main() -> None:
    arguments, device, share = parse_arguments()
    cases = [case for name in arguments.cases for case in GROUPS.get(name) or [CASES[name]]]
    torch.ops.torch_tileops._force_strategy(arguments.strategy)
    rate = copy_rate(device)
    machine = f"{report.describe_machine(device)}, copy rate {rate / 1e9:,.1f} GB/s"

    results = []
    for number, case in enumerate(cases, 1):
        print(f"[{number}/{len(cases)}] {case.name}", end=" ", file=sys.stderr, flush=True)
        case = replace(case, is_brief=case.is_brief or arguments.graph)
        results.append(measure(case, share, device, rate, arguments.peers.__contains__))
        print(f"{results[-1].ms:.4f} ms, {results[-1].strategy}", file=sys.stderr)

    print(f"\n{machine}\n\n{report.table(results)}\n\n{report.summary(results)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    stem = arguments.out / f"{arguments.cases[0]}_{device.type}"
    report.write_json(stem.with_suffix(".json"), machine, results)
    report.write_plot(stem.with_suffix(".png"), machine, results)
    print(f"Wrote {stem}.json and {stem}.png")


if __name__ == "__main__":
    main()
