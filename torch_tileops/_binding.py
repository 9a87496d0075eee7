"""Finds the binding between the kernels and the installed PyTorch, or compiles it."""

import contextlib
import ctypes
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

FOLDER = Path(__file__).parent / "_lib"
KERNELS = FOLDER / "lib" / "libtileops_kernels.so"
_SOURCES, _HEADERS = FOLDER / "share/torch_tileops/binding", FOLDER / "include"
_FLAGS = ["-std=c++20", "-O2", "-DNDEBUG", "-fvisibility=hidden", "-fvisibility-inlines-hidden"]


def release(version: str) -> str:
    """A release's CPU and GPU builds share a binding. A build between releases needs its own."""
    return re.sub(r"^([\d.]+)\+.*", r"\1", version)


def load() -> Path:
    """Returns the file that it loaded."""
    binding = FOLDER / "lib" / f"libtorch_tileops-{release(torch.__version__)}.so"
    if not binding.exists():
        # A compiled binding does not link to the kernels, so that it holds no path of this install.
        ctypes.CDLL(str(KERNELS), ctypes.RTLD_GLOBAL)
        binding = _place_in_cache()
        if not binding.exists():
            _compile_once(binding)
    torch.ops.load_library(str(binding))
    return binding


def _place_in_cache() -> Path:
    """Where PyTorch keeps extensions. Its loader could tell, but is slow to import."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or home / "torch_extensions").absolute()
    key = hashlib.sha256(f"{torch.version.git_version} {_FLAGS}".encode())
    for file in sorted([*_SOURCES.rglob("*.*"), *_HEADERS.rglob("*.h")]):
        key.update(file.read_bytes())
    return cache / "torch_tileops" / f"{torch.__version__}-{key.hexdigest()[:16]}.so"


def _compile_once(binding: Path) -> None:
    """A process that is killed loses its lock, and only a whole file gets its name."""
    try:
        binding.parent.mkdir(parents=True, exist_ok=True)
        lock = binding.with_suffix(".lock").open("a")
    except OSError as error:
        raise _failure(f"{error}. Set TORCH_EXTENSIONS_DIR to a folder that it can write") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if binding.exists():
            return
        with _own_tools_on_path(), tempfile.TemporaryDirectory(dir=binding.parent) as scratch:
            _compile(Path(scratch)).rename(binding)


def _compile(scratch: Path) -> Path:
    compiler = shlex.split(os.environ.get("CXX", "c++"))[0]
    cures = {
        compiler: "Install a C++20 compiler, such as g++ 11 or newer, or name one in CXX",
        "ninja": "Run: pip install ninja",
    }
    if missing := [f"{t} is missing. {cure}" for t, cure in cures.items() if not shutil.which(t)]:
        raise _failure(". And ".join(missing))
    from torch.utils import cpp_extension

    notice = f"compiling its binding for PyTorch {torch.__version__}, once, in a minute or two"
    print(f"torch_tileops: {notice}", file=sys.stderr, flush=True)
    # The time goes to PyTorch's headers, so the files are compiled as one unit.
    files = sorted(file.relative_to(_SOURCES) for file in _SOURCES.rglob("*.cpp"))
    unit = scratch / "binding.cpp"
    unit.write_text("".join(f'#include "{file}"\n' for file in files))
    try:
        library = cpp_extension.load(
            "torch_tileops_binding",
            [str(unit)],
            extra_cflags=_FLAGS,
            extra_include_paths=[str(_SOURCES), str(_HEADERS)],
            build_directory=str(scratch),
            is_python_module=False,
        )
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        cure = "It needs g++ 11 or newer, and this PyTorch may need a newer torch_tileops"
        raise _failure(f"the build failed, as shown above. {cure}") from error
    return Path(library)


@contextlib.contextmanager
def _own_tools_on_path() -> Iterator[None]:
    """So that a ninja from pip is found, even if its environment is not activated."""
    before = os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = os.pathsep.join([before, sysconfig.get_path("scripts")])
    try:
        yield
    finally:
        os.environ["PATH"] = before


def _failure(cause: str) -> ImportError:
    return ImportError(
        f"torch_tileops has no binding for PyTorch {torch.__version__}, and cannot compile one: "
        f"{cause}"
    )
