"""Prints what this build is, and checks a few results on each device. Or, with `run`, runs
a program under `enable()`."""

import platform
import sys
from collections.abc import Iterator

import torch
from torch import Tensor

import torch_tileops
from torch_tileops._stock.command import run


def _results(device: torch.device) -> Iterator[tuple[str, Tensor, list[float]]]:
    values = torch.tensor([1.0, 2.0, 4.0], device=device, requires_grad=True)
    index = torch.tensor([2, 0, 2], dtype=torch.int8, device=device)
    means = torch_tileops.scatter(values, index, 0, 3, "mean")
    yield "scatter", means, [2, 0, 2.5]
    yield "its gradient", torch.autograd.grad(means.sum(), values)[0], [0.5, 1, 0.5]
    yield "gather", torch_tileops.gather(values, 0, index), [4, 1, 4]
    plan = torch_tileops.plan(index, 3)
    yield "a plan", torch_tileops.scatter(values, plan, weight=values), [4, 0, 17]
    many = index.repeat(2**18)
    yield "bincount", torch_tileops.bincount(many, 3), [2**18, 0, 2**19]
    slots = torch_tileops.atomic_add(torch.zeros(3, device=device), many, 1, deterministic=True)
    yield "atomic_add", slots[-3:], [2**19 - 2, 2**18 - 1, 2**19 - 1]
    torch_tileops.synchronize(device)


def _first_fault(device: torch.device) -> str | None:
    try:
        for name, found, expected in _results(device):
            if found.tolist() != expected:
                return f"{name} gave {found.tolist()}, not {expected}"
    except RuntimeError as error:
        return str(error)
    return None


def main() -> int:
    if sys.argv[1:2] == ["run"]:
        run(sys.argv[2:])
    if sys.argv[1:]:
        print("usage: python -m torch_tileops [run [--help] ...]", file=sys.stderr)
        return 0 if sys.argv[1] in ("-h", "--help") else 2
    info = torch_tileops.build_info()
    gpu = f", {info['gpu']} for {info['architectures']}" if info["gpu"] != "none" else ""
    print(f"torch_tileops {torch_tileops.__version__}")
    print(f"PyTorch {torch.__version__}, Python {platform.python_version()}")
    print(f"Back ends: cpu{gpu}")

    devices = {torch.device("cpu"): f"{platform.machine()}, {torch.get_num_threads()} threads"}
    for number in range(torch.cuda.device_count()):
        devices[torch.device("cuda", number)] = torch.cuda.get_device_name(number)
    faults = {device: _first_fault(device) for device in devices}
    for device, fault in faults.items():
        print(f"{device} ({devices[device]}): {f'FAILED: {fault}' if fault else 'ok'}")
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main())
