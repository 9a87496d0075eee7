"""Loads the compiled libraries, and tells what and where they are."""

import json
import zlib

import torch

from . import _binding
from ._binding import FOLDER
from ._torch_internals import add_to_cache_key


def _load() -> dict[str, str]:
    if not _binding.KERNELS.exists():
        raise ImportError(f"torch_tileops in {FOLDER.parent} is not built. Run: pip install .")
    binding = _binding.load()
    # Inductor's cache cannot see derivative formulas in C++, and would serve an earlier build's.
    add_to_cache_key(f"torch_tileops-{zlib.crc32(binding.read_bytes()):08x}")
    info: dict[str, str] = json.loads((FOLDER / "share/torch_tileops/build_info.json").read_text())
    if torch.version.hip and info["gpu"] == "cuda":  # as in the wheel
        info = {"gpu": "none", "architectures": ""}
    return {"torch": str(torch.__version__), **info}


_build_info = _load()
ops = torch.ops.torch_tileops


def build_info() -> dict[str, str]:
    """The ``"torch"`` version in use, and the ``"gpu"`` back end and ``"architectures"`` for it.

    Example:
        >>> sorted(build_info())
        ['architectures', 'gpu', 'torch']
    """
    return dict(_build_info)


def include_dir() -> str:
    """The folder to pass to a compiler's ``-I`` for ``#include <tileops/tileops.h>``.

    Example:
        >>> from pathlib import Path
        >>> Path(include_dir(), "tileops/tileops.h").exists()
        True
    """
    return str(FOLDER / "include")


def cmake_prefix_path() -> str:
    """The folder to add to ``CMAKE_PREFIX_PATH`` for ``find_package(TileOps)``.

    Example:
        >>> from pathlib import Path
        >>> Path(cmake_prefix_path(), "share/cmake/TileOps").is_dir()
        True
    """
    return str(FOLDER)
