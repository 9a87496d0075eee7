"""Mends two faults of AOTInductor's calls to custom ops, for ours alone. PyTorch has no hook."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .._schemas import by_name

_UNCHECKED_CALL = "aoti_torch_proxy_executor_call_function("


def _is_ours(op: object) -> bool:
    return getattr(op, "namespace", None) == "torch_tileops"


def check_calls(cpp_wrapper_cpu: Any) -> None:
    """PyTorch 2.11 ignores the call's status, and goes on with a result that was never made."""
    wrapper = cpp_wrapper_cpu.CppWrapperCpu  # which that of a GPU derives from
    generate = wrapper.generate_fallback_kernel_with_runtime_lookup_aot

    @functools.wraps(generate)
    def generate_checked(self: Any, op: Any, *args: Any, **kwargs: Any) -> None:
        generate(self, op, *args, **kwargs)
        line = self.lines[-1] if _is_ours(op) else None
        if isinstance(line, str) and line.startswith(_UNCHECKED_CALL):
            self.lines[-1] = f"AOTI_TORCH_ERROR_CODE_CHECK({line.removesuffix(';')});"

    wrapper.generate_fallback_kernel_with_runtime_lookup_aot = generate_checked


def allow_any_fill(compile_fx: Any) -> None:
    """A package keeps arguments as JSON, and cannot load an infinite, NaN or complex one."""
    compile_aot = compile_fx.compile_fx_aot

    @functools.wraps(compile_aot)
    def compile_with_plain_numbers(model: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        for module in model.modules():
            if isinstance(module, torch.fx.GraphModule):
                _move_fills_out(module)
        return compile_aot(model, *args, **kwargs)

    compile_fx.compile_fx_aot = compile_with_plain_numbers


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
