"""vmap over the ops on messages: the batch's graphs become one.

Their edges are laid end to end, and both indices gain a part that numbers the graph.
"""

from typing import Any

from torch import Tensor

from .batched_call import Axis, BatchedCall, batch_first


def rule(call: BatchedCall) -> tuple[Any, Any]:
    dim = call.given["dim"]
    dim += call.rank(call.named("sources")[0]) if dim < 0 else 0

    def joined(role: str, tensor: Tensor, axis: Axis) -> Tensor:
        batch = batch_first(call.size, tensor, axis)
        return batch.flatten(0, 1) if role == "weights" else batch.movedim(0, dim)

    roles = "sources", "bins", "weights"
    changes: dict[str, Any] = {"dim": dim}
    for name in call.named(*roles):
        changes[name] = joined(call.declared.roles[name], call.given[name], call.axes[name])
    for name in call.named("gate"):
        changes[name] = list(map(joined, roles, call.given[name], call.axes[name] or ()))
    for name in call.named("index"):
        parts = call.numbered_parts(name)
        changes[name] = [part.expand_as(parts[1]).flatten(0, 1) for part in parts]
    changes |= {name: [call.size, *call.given[name]] for name in call.named("dim_size")}

    result = call.run(changes)
    if result is None:
        return None, None
    if call.declared.returns == ["weights"]:
        return result.unflatten(0, (call.size, result.shape[0] // call.size)), 0
    return result, dim
