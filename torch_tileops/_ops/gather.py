"""Reading bins through an index."""

from collections.abc import Callable

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments import Number, OutOfRange
from .._calls import Index, caller
from .._library import ops
from .._torch_internals import without_python_wrapper

_gather: Callable[..., Tensor] = caller("gather")
_plain_gather = without_python_wrapper(ops._plain_gather.default)


def gather(
    input: Tensor,
    dim: int,
    index: Index,
    *,
    fill_value: Number = 0,
    out_of_range: OutOfRange = "raise",
    deterministic: bool | None = None,
    exact: bool = False,
) -> Tensor:
    """Reads the bins of ``input`` that ``index`` names: the reverse of :func:`scatter`.

    An index of ``input``'s rank works as in :func:`torch.gather`, a 1-D one as in
    :func:`torch.index_select`, and a tuple as in ``input[index]``. Entries that are left out get
    ``fill_value``. ``deterministic`` and ``exact`` concern the gradient.

    Example:
        >>> index = torch.tensor([1, -1, 0], dtype=torch.int8)
        >>> gather(torch.tensor([5, 7]), 0, index, fill_value=9, out_of_range="skip")
        tensor([7, 9, 5])
    """
    # As in scatter, the commonest form skips the work on its arguments.
    if (
        type(index) is type(input) is Tensor
        and type(dim) is type(fill_value) is int
        and not is_dynamo_compiling()
        and (fill_value == 0 and deterministic is None and out_of_range == "raise")
        and exact is False
        and abs(dim) < 2**62
    ):
        return _plain_gather(input, dim, index)

    return _gather(input, dim, index, fill_value, out_of_range, deterministic, exact)
