"""Checks the Python type of single arguments. The library checks their values.

The dispatcher would refuse a wrong Python type too, but with a RuntimeError about a schema.
"""

import numbers
import operator
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

Number = bool | int | float | complex
Reduce = Literal["sum", "add", "mean", "prod", "mul", "amax", "max", "amin", "min"]
ReduceInto = Literal[Reduce, "sub", "div"]
OutOfRange = Literal["raise", "skip"]
MemoryOrder = Literal["relaxed", "acquire", "release", "acq_rel"]
MemoryScope = Literal["device", "system"]

NUMBERS = int, float, torch.SymInt, torch.SymFloat, numbers.Complex
_INT64_END = 2**63


def refuse(name: str, accepted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {accepted}, but is {type(value).__name__}")


def require(name: str, value: object, kind: type | tuple[type, ...], accepted: str) -> Any:
    if not isinstance(value, kind):
        raise refuse(name, accepted, value)
    return value


def integer(name: str, value: Any, accepted: str = "an int") -> Any:
    if type(value) is not int:
        if isinstance(value, torch.SymInt):
            return value
        is_float_tensor = isinstance(value, Tensor) and value.is_floating_point()
        if isinstance(value, bool) or is_float_tensor or not hasattr(value, "__index__"):
            raise refuse(name, accepted, value)
        value = operator.index(value)
    # Under torch.compile the int may be symbolic, and must not be compared.
    if not is_dynamo_compiling() and not -_INT64_END <= value < _INT64_END:
        raise ValueError(f"{name} must fit in 64 bits, but is {value}")
    return value


def integers(name: str, values: int | Sequence[int]) -> list[int]:
    """One int stands for a sequence of one."""
    if isinstance(values, (tuple, list)):
        return [integer(name, value) for value in values]
    return [integer(name, values)]


def number(name: str, value: Any) -> Any:
    if isinstance(value, (float, complex, torch.SymInt, torch.SymFloat)):
        return value
    if isinstance(value, (int, numbers.Integral)):  # The second test is slow.
        value = int(value)
        if -_INT64_END <= value < _INT64_END:
            return value
        if value.bit_length() > 1023:
            raise ValueError(f"{name} must be a number that a float64 can hold, but is {value}")
        # Only a float can hold it. Pushed outwards, it cannot round to the lowest int64.
        return float(value) if value > 0 else min(float(value), -_INT64_END - 2048.0)
    if isinstance(value, numbers.Complex):
        return float(value) if isinstance(value, numbers.Real) else complex(value)
    raise refuse(name, "a Python number", value)


def real(name: str, value: Any) -> float:
    if isinstance(number(name, value), complex):
        raise refuse(name, "a real number", value)
    return float(value)


def device(name: str, value: torch.device | str | int) -> torch.device:
    require(name, value, (torch.device, str, int), "a torch.device, a string or an int")
    if not isinstance(value, str):
        return torch.device("cuda", value) if isinstance(value, int) else value
    try:
        return torch.device(value)
    except RuntimeError:
        raise ValueError(f"{name} must be like 'cuda:0' or 'cpu', but is {value!r}") from None
