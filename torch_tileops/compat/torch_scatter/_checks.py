"""The argument checks that the operators cannot make, or would make under other names."""

from torch import Tensor

from ..._arguments import require
from .._recording import is_recording, is_scripting
from ._errors import BadAxisError, NotFloatError


def check_tensors(src: Tensor, name: str, index: Tensor, out: Tensor | None) -> None:
    if not is_scripting():
        require("src", src, Tensor, "a tensor")
        require(name, index, Tensor, "a tensor")
        if out is not None:
            require("out", out, Tensor, "a tensor or None")
            if out.dtype != src.dtype:
                raise TypeError(f"out must have the type of src ({src.dtype}), but is {out.dtype}")
            if out.device != src.device:
                raise ValueError(f"out must be on {src.device}, as src is, but is on {out.device}")
    if index.dim() > src.dim():
        raise ValueError(
            f"{name} must have at most the rank of src ({src.dim()}), but has shape "
            f"{list(index.shape)}"
        )
    if out is not None and out.dim() != src.dim():
        raise ValueError(
            f"out must have the rank of src ({src.dim()}), but has shape {list(out.shape)}"
        )


def can_compare_sizes() -> bool:
    """Not in a trace or an export, where a comparison would tie the graph to the example."""
    return is_scripting() or not is_recording()


def check_floats(src: Tensor) -> None:
    if not src.is_floating_point():
        raise NotFloatError(f"src must be of a floating-point type, but is {src.dtype}")


def check_out_shape(out: Tensor | None, shape: list[int]) -> None:
    if out is not None and can_compare_sizes() and list(out.shape) != shape:
        raise ValueError(f"out must have shape {shape}, but has shape {list(out.shape)}")


def check_segment_reduce(reduce: str) -> None:
    if reduce not in ["sum", "add", "mean", "min", "max"]:
        raise ValueError(f"reduce must be 'sum', 'add', 'mean', 'min' or 'max', but is '{reduce}'")


def wrap_dim(dim: int, src: Tensor) -> int:
    rank = src.dim()
    if dim < -rank or dim >= rank:
        raise BadAxisError(f"dim must be an axis of a tensor of rank {rank}, but is {dim}")
    return dim + rank if dim < 0 else dim


def segment_dim(src: Tensor, name: str, index: Tensor, out: Tensor | None) -> int:
    """The segment functions have no ``dim``: they work along the last axis of their index."""
    check_tensors(src, name, index, out)
    if index.dim() == 0:
        raise ValueError(f"{name} must have at least one axis, but is 0-d")
    return index.dim() - 1
