"""Runs a Python that has what a task needs: `environment.py TASK ARGUMENT...`.

That is this Python, if it lacks nothing. Otherwise it is a virtual environment ($TILEOPS_VENV, by
default .venv), which borrows this Python's packages if PyTorch is among them. The task "newest"
borrows nothing, and upgrades PyTorch. $TILEOPS_PIP names another installer, such as "uv pip".
"""

import os
import shlex
import shutil
import site
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

TORCH = "torch==2.11.0"  # where there is none; any later one that is installed is used instead
PYG = "torch_geometric==2.8.0.post1"
BUILD = [TORCH, "numpy", "setuptools", "cmake", "ninja"]
DEMO = [*BUILD, "scikit-learn", "pillow"]
PYTEST = ["pytest", "pytest-xdist", "hypothesis", "expecttest"]
TEST = [*DEMO, *PYTEST, "matplotlib", PYG, "onnx", "onnxscript", "onnxruntime"]
NEEDS = {
    "build": BUILD,
    "demo": DEMO,
    "bench": [*BUILD, "matplotlib", "scipy"],
    "training": [*BUILD, PYG],
    "test": TEST,
    "packaging": ["build", "cmake", "pytest", "uv"],
    "newest": ["torch", *BUILD[1:], *PYTEST],
    "lint": [*TEST, "ruff", "mypy", "types-setuptools"],
}
OLDEST = {"torch": (2, 11), "cmake": (3, 25), "setuptools": (70, 1)}
VENV = Path(os.environ.get("TILEOPS_VENV", Path(__file__).parent.parent / ".venv")).absolute()


def is_installed(requirement: str) -> bool:
    name = requirement.partition("==")[0]
    if name == "ninja" and shutil.which("cmake"):
        return True  # CMake manages with make
    if name == "cmake" and shutil.which("cmake"):
        version = subprocess.check_output(["cmake", "--version"], text=True).split()[2]
        if release(version) >= OLDEST[name]:
            return True
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        return False
    return name not in OLDEST or release(version) >= OLDEST[name]


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def enter_venv(borrows: bool) -> None:
    python = VENV / "bin" / "python"
    if not python.exists():
        print(f"Creating {VENV}", file=sys.stderr)
        venv.create(VENV, with_pip=True)
        if borrows and is_installed(TORCH):
            folders = [*site.getsitepackages(), site.getusersitepackages()]
            packages = next(VENV.glob("lib/*/site-packages"))
            (packages / "borrowed.pth").write_text("\n".join(folders))
    os.execv(python, [str(python), *sys.argv])


def main() -> None:
    task = sys.argv[1]
    missing = [need for need in NEEDS[task] if need == "torch" or not is_installed(need)]
    if missing and Path(sys.prefix).resolve() != VENV.resolve():
        enter_venv(borrows=task != "newest")
    pip = shlex.split(os.environ.get("TILEOPS_PIP", "")) or [sys.executable, "-m", "pip"]
    install = [*pip, "install", "--no-compile", "-U", *missing]
    # The installer writes to stderr, since stdout is the task's.
    here = os.environ | {"VIRTUAL_ENV": sys.prefix}
    if missing and subprocess.call(install, stdout=sys.stderr, env=here) != 0:
        sys.exit(
            f"Could not install {' '.join(missing)}. Offline, set PYTHON to one that has them."
        )
    os.execv(sys.executable, [sys.executable, *sys.argv[2:]])


if __name__ == "__main__":
    main()
