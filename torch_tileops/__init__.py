"""Scatter-reduce with narrow indices for PyTorch, at memory speed."""

from . import _fake, _vmap  # noqa: F401 (they register rules)
from ._library import build_info, include_dir
from ._scatter import bincount, gather, scatter, scatter_reduce, scatter_reduce_, synchronize

__version__ = "0.1.0"

__all__ = [
    "bincount",
    "build_info",
    "gather",
    "include_dir",
    "scatter",
    "scatter_reduce",
    "scatter_reduce_",
    "synchronize",
]
