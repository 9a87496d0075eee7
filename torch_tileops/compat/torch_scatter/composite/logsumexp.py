"""The logarithm of each bin's sum of exponentials."""

import torch
from torch import Tensor

from ...._library import ops
from ..._recording import is_recording, is_scripting
from .. import _stock
from .._bins import bins_of_index
from .._checks import check_floats
from .._public import public
from .._reductions import count_entries, store


@public
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """Each bin's logsumexp, or 0 if it is empty. It is stable without ``eps``, and ignores it.

    ``out`` is one more term in each bin, unless it holds -inf.
    """
    bins = bins_of_index(src, index, dim, out, dim_size)
    check_floats(src)
    if is_scripting() or is_recording():
        result = _stock.logsumexp(src, bins)
    else:
        # The backward pass keeps its operand, and the caller may still change `src` in place.
        kept = src.clone() if src.requires_grad and torch.is_grad_enabled() else src
        result = ops.scatter_logsumexp(kept, bins.parts, bins.dim, bins.sizes)
    is_empty = count_entries(src, bins) == 0
    if out is not None:
        is_empty = is_empty & _is_minus_inf(out)
        result = _log_add_exp(result, out)
    return store(result.masked_fill(is_empty, 0).to(src.dtype), out)  # autocast may have widened it


def _is_minus_inf(x: Tensor) -> Tensor:
    return x == float("-inf")


def _log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    """``torch.logaddexp``, but without its NaN derivatives at -inf, and in ops that ONNX has."""
    is_alone = _is_minus_inf(a) | _is_minus_inf(b)
    wide = torch.promote_types(a.dtype, torch.float32)
    both = torch.stack([a.to(wide), b.to(wide)]).masked_fill(is_alone, 0).logsumexp(0)
    return torch.where(is_alone, torch.where(_is_minus_inf(b), a, b), both)
