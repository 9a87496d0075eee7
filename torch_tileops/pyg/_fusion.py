"""Decides whether a layer's look-up may stay deferred until its messages are reduced.

It may if all the code in between is known: PyTorch Geometric's own, and a `message` that only
multiplies. That includes the scores of `GATv2Conv` and `TransformerConv`.
Each call is judged anew, and nothing is remembered about a tensor.
"""

import dis
import functools
import itertools
import re
import sys
from types import CodeType, FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor

from .. import _torch_internals as internals
from .._ops.gather import gather
from ._deferred import PLAIN_TYPES, Rows, note

# A smaller call is bound by the host, and fusing it would add a sort.
FEWEST_ELEMENTS = {"cpu": 2**16, "cuda": 2**22}

_RESHAPES = {"view", "reshape", "unsqueeze"}
_CALL = re.compile("CALL|CALL_METHOD")
_ATTRIBUTE = re.compile("LOAD_(ATTR|METHOD)")
_HARMLESS = re.compile(
    r"(LOAD|STORE)_FAST\w*|LOAD_(CONST|SMALL_INT)|(POP_)?JUMP_(FORWARD|IF)\w*|IS_OP|PRECALL|RESUME"
    r"|RETURN_VALUE|NOT_TAKEN|NOP|BUILD_(TUPLE|SLICE)|BINARY_(MULTIPLY|SUBSCR|OP\*|OP\[\])"
)
_HOOKS = {
    step: [f"_{part}_forward{when}_hooks" for part in parts for when in ("", "_pre")]
    for step, parts in (("propagate", ("message", "aggregate")), ("edge_updater", ("edge_update",)))
}


def deferred_rows(layer: Any, nodes: Tensor, index: Tensor) -> Rows | None:
    own = layer.__dict__  # A module is slow to say that it lacks an attribute.
    sizes = [str(own[name]) for name in ("in_channels", "out_channels") if name in own]
    label = f"{type(layer).__name__}({', '.join(sizes)})"
    if obstacle := _obstacle(layer, nodes, index):
        note(label, obstacle)
        return None
    axis = layer.node_dim % nodes.dim()
    if nodes.is_cpu:  # A bad source has an error of its own, which comes from the look-up.
        gather(nodes.new_empty(nodes.size(axis), dtype=torch.uint8), 0, index)
    return Rows(nodes, axis, index, label)


def _obstacle(layer: Any, nodes: Tensor, index: Tensor) -> str:
    fewest = FEWEST_ELEMENTS["cpu" if nodes.is_cpu else "cuda"] * nodes.size(layer.node_dim)
    if internals.is_known(index.size(0) * nodes.numel() <= fewest):
        return "it is too small"
    if _is_exporting():
        return "it is being exported"
    if type(nodes) not in PLAIN_TYPES or not nodes.is_floating_point():
        return "it has no kernel for this type"
    nn = sys.modules["torch_geometric.nn"]
    step = _running_step(type(layer).__name__, torch.compiler.is_dynamo_compiling())
    if not step:
        return "this look-up is for code of its own"
    if layer.explain or any(getattr(layer, hooks) for hooks in _HOOKS[step]):
        return "a hook or an explainer needs its messages"
    if step == "edge_updater":
        is_known = all(_is_from(layer, name, nn.GATv2Conv) for name in ("forward", "edge_update"))
        return "" if is_known else "its edge_update needs the values themselves"
    if not _aggregates_plainly(layer, nn):
        return "its aggregation is no plain sum, mean, maximum or minimum"
    if any(name.endswith(("_i", "_j")) for name in layer._fused_user_args):
        return "its update needs values per edge"
    if not (
        _is_plain_message(_function_of(layer.message))
        or _is_from(layer, "message", nn.TransformerConv)
    ):
        return "its message is more than a weighted x_j"
    return ""


@internals.run_when_traced
def _is_exporting() -> bool:
    """Dynamo's own answer is always yes."""
    return torch.compiler.is_exporting()


@internals.run_when_traced
def _running_step(class_name: str, is_traced: bool) -> str:
    """Which step looks the nodes up: the base class's, or a copy made for the layer's class."""
    frames = internals.calling_frames(is_traced)
    others = (frame for frame in frames if frame.f_globals.get("__package__") != __package__)
    callers = list(itertools.islice(others, 3))
    codes = [caller.f_code for caller in callers]
    base = sys.modules["torch_geometric.nn"].MessagePassing
    for step in _HOOKS:
        if codes == [method.__code__ for method in (base._lift, base._collect, vars(base)[step])]:
            return step
        if (
            [code.co_name.removeprefix("edge_") for code in codes[:2]]
            == ["collect", step.removeprefix("edge_")]
            and callers[0].f_globals is callers[1].f_globals
            and callers[0].f_globals["__name__"].endswith(f"_{class_name}_{step}")
        ):
            return step
    return ""


def _aggregates_plainly(layer: Any, nn: Any) -> bool:
    module, kinds = layer.aggr_module, nn.aggr
    return (
        _is_from(layer, "aggregate", nn.MessagePassing)
        and type(module)
        in (kinds.SumAggregation, kinds.MeanAggregation, kinds.MaxAggregation, kinds.MinAggregation)
        and _is_from(module, "forward", type(module))
        and _is_from(module, "reduce", kinds.Aggregation)
        and not internals.has_hooks(module)
    )


def _is_from(layer: Any, method: str, kind: type) -> bool:
    """A method that was put into the class from elsewhere has other globals."""
    return _origin(_function_of(getattr(layer, method))) == f"{kind.__module__}.{method}"


def _function_of(method: Any) -> FunctionType | None:
    function = method.__func__ if isinstance(method, MethodType) else None
    return function if isinstance(function, FunctionType) else None


@internals.run_when_traced
def _origin(function: FunctionType | None) -> str | None:
    return function and f"{function.__globals__.get('__name__')}.{function.__code__.co_name}"


@internals.run_when_traced
def _is_plain_message(message: FunctionType | None) -> bool:
    return message is not None and _only_multiplies(message.__code__)


@functools.cache
def _only_multiplies(code: CodeType) -> bool:
    """Such a function can neither keep a value, nor change one, nor pass one on."""
    steps = [
        step.opname + (step.argrepr if step.opname == "BINARY_OP" else "")
        for step in dis.get_instructions(code)
    ]
    calls, attributes, harmless = (
        sum(bool(kind.fullmatch(step)) for step in steps) for kind in (_CALL, _ATTRIBUTE, _HARMLESS)
    )
    return (
        _RESHAPES.issuperset(code.co_names)
        and calls == attributes
        and calls + attributes + harmless == len(steps)
    )
