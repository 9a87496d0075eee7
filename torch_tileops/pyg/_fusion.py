"""Decides whether a layer's look-up may stay deferred until its messages are reduced.

It may if all the code in between is known: PyTorch Geometric's own, and a `message` that only
multiplies. Each call is judged anew, and nothing is remembered about a tensor.
"""

import dis
import functools
import re
import sys
from collections import Counter
from types import CodeType, FrameType, FunctionType
from typing import Any

import torch
from torch import Tensor

from .. import _torch_internals as internals
from .._ops.gather import gather
from ._deferred import PLAIN_TYPES, Rows

# A smaller call is bound by the host, and fusing it would add a sort.
FEWEST_ELEMENTS = {"cpu": 2**16, "cuda": 2**22}

# For each layer and reason why it was not fused, the number of look-ups.
outcomes: Counter[tuple[str, str]] = Counter()

_RESHAPES = {"view", "reshape", "unsqueeze"}
_CALL = re.compile("CALL|CALL_METHOD")
_ATTRIBUTE = re.compile("LOAD_(ATTR|METHOD)")
_HARMLESS = re.compile(
    r"(LOAD|STORE)_FAST\w*|LOAD_(CONST|SMALL_INT)|(POP_)?JUMP_(FORWARD|IF)\w*|IS_OP|PRECALL|RESUME"
    r"|RETURN_VALUE|NOT_TAKEN|NOP|BUILD_(TUPLE|SLICE)|BINARY_(MULTIPLY|SUBSCR|OP\*|OP\[\])"
)
_HOOKS = [
    f"_{step}_forward{when}_hooks" for step in ("message", "aggregate") for when in ("", "_pre")
]


def deferred_rows(layer: Any, nodes: Tensor, index: Tensor) -> Rows | None:
    sizes = [vars(layer)[name] for name in ("in_channels", "out_channels") if name in vars(layer)]

    def note(reason: str) -> None:
        outcomes[f"{type(layer).__name__}({str(sizes)[1:-1]})", reason] += 1

    if obstacle := _obstacle(layer, nodes, index):
        note(obstacle)
        return None
    axis = layer.node_dim % nodes.dim()
    if nodes.is_cpu:  # A bad source has an error of its own, which comes from the look-up.
        gather(nodes.new_empty(nodes.size(axis), dtype=torch.uint8), 0, index)
    return Rows(nodes, axis, index, note)


def _obstacle(layer: Any, nodes: Tensor, index: Tensor) -> str:
    width = nodes.numel() // max(nodes.size(layer.node_dim), 1)
    if len(index) * width < FEWEST_ELEMENTS[nodes.device.type]:
        return "it is too small"
    if type(nodes) not in PLAIN_TYPES or not nodes.is_floating_point():
        return "it has no kernel for this type"
    nn = sys.modules["torch_geometric"].nn
    if not _is_in_propagate(layer, nn.MessagePassing):
        return "this look-up is for edge_update, or for code of its own"
    if layer.explain or any(getattr(layer, hooks) for hooks in _HOOKS):
        return "a hook or an explainer needs its messages"
    if not _aggregates_plainly(layer, nn):
        return "its aggregation is no plain sum, mean, maximum or minimum"
    if any(name.endswith(("_i", "_j")) for name in layer._fused_user_args):
        return "its update needs values per edge"
    if not _is_known_message(getattr(layer.message, "__func__", None), nn):
        return "its message is more than a weighted x_j"
    return ""


def _is_in_propagate(layer: Any, base: Any) -> bool:
    """A layer runs the base class's `propagate`, or a copy that was generated for its class."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    callers: list[FrameType] = []
    while frame and len(callers) < 3:
        callers.append(frame)
        frame = frame.f_back
    codes = [caller.f_code for caller in callers]
    if codes == [step.__code__ for step in (base._lift, base._collect, base.propagate)]:
        return True
    return (
        [code.co_name for code in codes[:2]] == ["collect", "propagate"]
        and callers[0].f_globals is callers[1].f_globals
        and callers[0].f_globals["__name__"].endswith(f"_{type(layer).__name__}_propagate")
    )


def _aggregates_plainly(layer: Any, nn: Any) -> bool:
    module, kinds = layer.aggr_module, nn.aggr
    return (
        getattr(layer.aggregate, "__func__", None) is nn.MessagePassing.aggregate
        and type(module)
        in (kinds.SumAggregation, kinds.MeanAggregation, kinds.MaxAggregation, kinds.MinAggregation)
        and vars(module).keys().isdisjoint(("forward", "reduce"))
        and not internals.has_hooks(module)
    )


def _is_known_message(message: Any, nn: Any) -> bool:
    """That of `TransformerConv` also takes dot products, and is trusted by where it was defined."""
    return isinstance(message, FunctionType) and (
        message.__globals__.get("__name__") == nn.TransformerConv.__module__
        or _only_multiplies(message.__code__)
    )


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
