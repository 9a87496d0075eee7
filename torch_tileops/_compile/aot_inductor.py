"""Mends two faults of AOTInductor's calls to custom ops, for ours alone."""

import math
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .. import _torch_internals as internals
from .._declarations import by_name
from .._library import ops


def _is_ours(op: object) -> bool:
    return getattr(op, "namespace", None) == "torch_tileops"


def check_calls(cpp_wrapper: ModuleType) -> None:
    """A package would go on after an error, with a result that was never made."""
    internals.check_aot_calls(cpp_wrapper, _is_ours)


def allow_any_fill(inductor_entry: ModuleType) -> None:
    """A package keeps arguments as JSON, and cannot load an infinite, NaN or complex one."""

    def prepare(model: torch.nn.Module) -> None:
        for module in model.modules():
            if isinstance(module, torch.fx.GraphModule):
                _move_fills_out(module)

    internals.before_aot_compile(inductor_entry, prepare)


def _move_fills_out(module: torch.fx.GraphModule) -> None:
    for node in [node for node in module.graph.nodes if _is_ours(node.target)]:
        given = by_name(node.target, node.args, node.kwargs)
        is_constant = node.target is ops._constant.default
        number = given["value"] if is_constant else given.get("fill_value")
        if isinstance(number, complex) or (isinstance(number, float) and not math.isfinite(number)):
            node.args, node.kwargs = (node.target,), given
            node.target = _constant if is_constant else _fill_afterwards
            module.recompile()


def _constant(op: Any, *, value: complex, dtype: Any, device: torch.device, name: str) -> Tensor:
    constant: Tensor = torch.ops.aten.full([], value, dtype=dtype, device=device)
    return constant


def _fill_afterwards(op: Any, **given: Any) -> Any:
    fill, given = given["fill_value"], given | {"fill_value": 0}
    result = op(**given)
    if isinstance(result, tuple):  # an extreme, and where it is
        values, arg = result
        return values.masked_fill(arg < 0, fill), arg

    # The same call on ones leaves a zero wherever the fill belongs.
    name, values = next(iter(given.items()))
    changes = {"reduce": "amax", "dtype": None, "weight": None}
    probe = given | {key: value for key, value in changes.items() if key in given}
    probe[name] = values.new_ones((), dtype=torch.int32).expand(values.shape)
    return result.masked_fill(op(**probe) == 0, fill)
