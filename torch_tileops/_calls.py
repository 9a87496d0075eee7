"""The way from a public function to its operator, which for DTensors has one more step."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor

Result = TypeVar("Result")


def is_distributed(tensor: Tensor) -> bool:
    """Whether it is a DTensor, without the seconds that importing that class takes."""
    return hasattr(tensor, "device_mesh")


def call(op: Callable[..., Result], values: Tensor, *args: Any, **kwargs: Any) -> Result:
    if not is_distributed(values):
        return op(values, *args, **kwargs)
    from ._dtensor import casts

    result: Result = casts.call(op, values, *args, **kwargs)
    return result
