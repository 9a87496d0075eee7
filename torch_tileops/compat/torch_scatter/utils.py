"""torch_scatter's rule for lining an index up with its values."""

from torch import Tensor

from ._checks import wrap_dim
from ._public import public


@public
def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """A view of ``src`` in the shape of ``other``.

    A 1-D ``src`` lies along ``dim``. Any other has the first axes of ``other``.
    """
    return aligned(src, other.dim(), wrap_dim(dim, other)).expand_as(other)


def aligned(index: Tensor, rank: int, dim: int) -> Tensor:
    """A view of ``index`` in its :func:`aligned_shape`. ONNX cannot reshape one that is empty."""
    before = dim if index.dim() == 1 else 0
    for added in range(rank - index.dim()):
        index = index.unsqueeze(0 if added < before else -1)
    return index


def aligned_shape(index: Tensor, rank: int, dim: int) -> list[int]:
    """The shape of ``index``, with a 1 for each of the ``rank`` axes that it lacks."""
    before = dim if index.dim() == 1 else 0
    return [1] * before + list(index.shape) + [1] * (rank - before - index.dim())
