"""Prints what a source build needs to know about this machine, as JSON. What is missing is ""."""

import ctypes
import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def folder_of(package: str) -> str:
    spec = find_spec(package)
    return str(Path(spec.origin).parent) if spec and spec.origin else ""


def nvidia() -> tuple[str, set[str]]:
    """The newest CUDA that the driver runs, and the visible GPUs' architectures."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "", set()

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int(0)
        getattr(driver, function)(ctypes.byref(answer), *arguments)
        return answer.value

    def architecture(device: int) -> str:
        major, minor = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
        return ".".join(str(ask("cuDeviceGetAttribute", part, device)) for part in (major, minor))

    driver.cuInit(0)
    version = ask("cuDriverGetVersion")
    visible = {architecture(device) for device in range(ask("cuDeviceGetCount"))}
    return f"{version // 1000}.{version % 1000 // 10}", visible


def amd() -> set[str]:
    import torch

    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return {str(gpu.gcnArchName).split(":")[0] for gpu in gpus}


def main() -> None:
    libtorch = folder_of("torch")
    # pip's build isolation hides the installed packages by environment variables.
    if not libtorch and not sys.flags.ignore_environment:
        os.execv(sys.executable, [sys.executable, "-E", __file__])
    is_rocm = libtorch and Path(libtorch, "lib/libtorch_hip.so").exists()
    driver, visible = ("", amd()) if is_rocm else nvidia()
    facts = {
        "LIBTORCH": libtorch,
        "GPUS": " ".join(sorted(visible)),
        "DRIVER": driver,
        "PIP_ROCM_RUNTIME": folder_of("_rocm_sdk_core"),
        "PIP_ROCM_TOOLKIT": folder_of("_rocm_sdk_devel"),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
