"""From the arguments of a public function to a call of its operator, by the op's declaration."""

from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ._arguments import Number, device, integer, integers, number, real, refuse, require
from ._declarations import DECLARATIONS, Arguments
from ._library import ops
from ._plan import Plan
from ._torch_internals import defaults_of, without_python_wrapper

Index = Tensor | Sequence[Tensor] | Plan
DimSize = int | Sequence[int] | None
LaneIndex = Tensor | int | Sequence[Tensor | int]
Operand = Tensor | Number

# From an argument's name, its value, and the arguments before it, to what the schema takes.
_Convert = Callable[[str, Any, Arguments], Any]

# Steps that a call on DTensors takes above autograd, by op. _dtensor adds them when it loads.
DISTRIBUTED_CALLS: dict[str, Callable[..., Any]] = {}


def is_distributed(tensor: Any) -> bool:
    """Whether it is a DTensor, without the seconds that importing that class takes."""
    return hasattr(tensor, "device_mesh")


def beside(like: Any, made: Tensor) -> Tensor:
    """A tensor that every rank made alike. DTensors do not mix with plain tensors."""
    if is_distributed(like):
        made = like.from_local(made, like.device_mesh, run_check=False)
    return made


def constant_beside(like: Tensor, name: str, value: Any, dtype: torch.dtype) -> Tensor:
    """A Python number as a 0-d tensor, so that both take one path."""
    return beside(like, ops._constant.default(number(name, value), dtype, like.device, name))


def _index(name: str, index: Index, arguments: Arguments) -> list[Tensor]:
    """Its parts. A schema holds the rest of an index in `is_tuple` and a plan, which this sets."""
    if isinstance(index, Tensor):
        return [index]
    if isinstance(index, Plan):
        index._check_if_changed()
        arguments[name.replace("index", "plan")] = index._grouping()
        return _index(name, index.index, arguments)
    if not isinstance(index, (tuple, list)):
        raise refuse(name, "a tensor or a tuple of tensors, or a plan", index)
    for position, part in enumerate(index):
        require(f"{name}[{position}]", part, Tensor, "a tensor")
    if not index:  # With no tensor, a call might not reach the library.
        raise ValueError(f"{name} must have at least one part, but is empty")
    if "is_tuple" in arguments:
        arguments["is_tuple"] = True
    return list(index)


def _dim_size(name: str, dim_size: DimSize, arguments: Arguments) -> list[int]:
    if dim_size is not None:
        return integers(name, dim_size)
    if plan := arguments.get("plan"):
        return list(plan[2].shape[1:]) if len(plan) > 2 else [plan[1].numel() - 1]
    return [ops.infer_dim_size.default(part) for part in arguments["index"]]


def _operand(
    name: str, value: Operand, arguments: Arguments, dtype: torch.dtype | None = None
) -> Tensor:
    if isinstance(value, Tensor):
        return value
    target = next(iter(arguments.values()))
    return constant_beside(target, name, value, target.dtype if dtype is None else dtype)


def _coordinates(name: str, index: LaneIndex, arguments: Arguments) -> list[Tensor]:
    def as_tensor(label: str, part: Any) -> Tensor:
        if isinstance(part, Tensor):
            return part
        return _operand(label, integer(label, part, "a tensor or an int"), arguments, torch.int64)

    if isinstance(index, (tuple, list)):
        return [as_tensor(f"{name}[{position}]", part) for position, part in enumerate(index)]
    return [as_tensor(name, index)]


def _mask(name: str, mask: Tensor | bool, arguments: Arguments) -> Tensor:
    require(name, mask, (Tensor, bool), "a bool tensor, a bool or None")
    return _operand(name, mask, arguments, torch.bool)


_BY_ROLE: dict[str, _Convert] = {
    "index": _index,
    "dim_size": _dim_size,
    "coordinates": _coordinates,
    "per_coordinate": _operand,
    "mask": _mask,
}
# Other arguments go by their type in the schema. Some types have a conversion, and some a class.
_CONVERSIONS: dict[str, Callable[[str, Any], Any]] = {
    "int": integer,
    "SymInt": integer,
    "SymInt[]": integers,
    "float": real,
    "Scalar": number,
    "Device": device,
}
_CLASSES: dict[str, tuple[type, str]] = {
    "Tensor": (Tensor, "a tensor"),
    "Tensor(a!)": (Tensor, "a tensor"),
    "Tensor[]": (list, "a list of tensors"),
    "bool": (bool, "a bool"),
    "str": (str, "a string"),
    "dtype": (torch.dtype, "a torch.dtype"),
}


def _parameter(name: str, spelling: str, role: str) -> tuple[str, tuple[type, ...], _Convert]:
    """Its name, the classes that pass as they are, and what to do with any other."""
    none = (NoneType,) if spelling.endswith("?") else ()
    spelling = "dtype" if role == "dtype" else spelling.removesuffix("?")
    if role in _BY_ROLE:
        return name, none, _BY_ROLE[role]
    if spelling in _CONVERSIONS:
        conversion = _CONVERSIONS[spelling]
        return name, none, lambda name, value, _: conversion(name, value)
    kind, accepted = _CLASSES[spelling]
    return name, (kind, *none), lambda name, value, _: require(name, value, kind, accepted)


def caller(op_name: str) -> Callable[..., Any]:
    """A function that takes users' arguments in the schema's order, an index as one of them."""
    declared = DECLARATIONS[op_name]
    op, defaults = declared.op, defaults_of(declared.op)
    entry = without_python_wrapper(op)
    parameters = [
        _parameter(name, declared.types[name], role)
        for name, role in declared.roles.items()
        if role not in ("is_tuple", "plan", "gate")
    ]

    def call(*given: Any) -> Any:
        arguments = defaults.copy()
        for (name, passing, convert), value in zip(parameters, given):  # noqa: B905
            arguments[name] = value if type(value) in passing else convert(name, value, arguments)
        if is_distributed(given[0]) and op_name in DISTRIBUTED_CALLS:
            return DISTRIBUTED_CALLS[op_name](op_name, *arguments.values())
        return (op if is_dynamo_compiling() else entry)(*arguments.values())

    return call
