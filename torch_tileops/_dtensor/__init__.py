"""Rules for DTensor, one per op family. Derivatives need none, as they are made of these ops."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .._calls import DISTRIBUTED_CALLS
from .._declarations import DECLARATIONS, Arguments, Declaration, by_name, in_family
from .._torch_internals import set_dtensor_handler
from . import rules

Rule = Callable[[Declaration, Arguments], Any]


def _handle(declared: Declaration, rule: Rule, op: Any, args: Any, kwargs: Any) -> Any:
    with torch.no_grad():  # Autograd has seen the call already.
        return rule(declared, by_name(op, args, kwargs))


def _register(declared: Declaration, rule: Rule) -> None:
    # A sharding strategy could not change the local call, as means and extremes must.
    if not declared.is_composite:
        set_dtensor_handler(declared.op, functools.partial(_handle, declared, rule))


def _call_above_autograd(op_name: str, *args: Any) -> Any:
    # That module needs Dynamo, whose own import loads DTensor, and with it this one.
    from . import casts

    return casts.call(op_name, *args)


for _family, _rule in ("bins", rules.over_bins), ("messages", rules.over_messages):
    for _declared in in_family(_family):
        _register(_declared, rules.through_a_copy if _declared.written else _rule)
        DISTRIBUTED_CALLS[_declared.name] = _call_above_autograd
for _declared in *in_family("plans"), *in_family("binning"):
    _register(_declared, rules.replicated)
_register(DECLARATIONS["_message_gradients"], rules.gradients_apart)
DISTRIBUTED_CALLS["gather_dot"] = _call_above_autograd
_register(DECLARATIONS["_size_for"], rules.largest_of_all_ranks)
