"""Loads the compiled library, once it is sure to fit the installed PyTorch."""

import json
import zlib
from pathlib import Path

import torch

from ._torch_internals import add_to_cache_key

_FOLDER = Path(__file__).parent / "_lib"
_REBUILD = "pip install --no-build-isolation --no-deps --force-reinstall ."


def _load() -> dict[str, str]:
    library = _FOLDER / "lib" / "libtorch_tileops.so"
    if not library.exists():
        raise ImportError(f"torch_tileops in {_FOLDER.parent} is not built. Run: {_REBUILD}")
    info: dict[str, str] = json.loads((_FOLDER / "share/torch_tileops/build_info.json").read_text())
    # The build variant after the "+" does not change the libraries that the ops link to.
    if info["torch"].partition("+")[0] != torch.__version__.partition("+")[0]:
        raise ImportError(
            f"torch_tileops was built for PyTorch {info['torch']}, but {torch.__version__} is "
            f"installed. Rebuild it from its source folder: {_REBUILD}"
        )
    torch.ops.load_library(str(library))
    # Inductor's cache cannot see derivative formulas in C++, and would serve an earlier build's.
    add_to_cache_key(f"torch_tileops-{zlib.crc32(library.read_bytes()):08x}")
    return info


_build_info = _load()
ops = torch.ops.torch_tileops


def build_info() -> dict[str, str]:
    """This build's ``"torch"`` version, ``"gpu"`` back end and ``"architectures"``.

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
    return str(_FOLDER / "include")


def cmake_prefix_path() -> str:
    """The folder to add to ``CMAKE_PREFIX_PATH`` for ``find_package(TileOps)``.

    Example:
        >>> from pathlib import Path
        >>> Path(cmake_prefix_path(), "share/cmake/TileOps").is_dir()
        True
    """
    return str(_FOLDER)
