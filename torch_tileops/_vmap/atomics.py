"""vmap over the atomics: the target gains an axis, and the coordinates a part for it."""

from typing import Any

from .batched_call import BatchedCall


def rule(call: BatchedCall) -> tuple[Any, Any]:
    (coordinates,) = call.named("coordinates")
    parts = call.numbered_parts(coordinates)
    rank = parts[0].dim()
    changes: dict[str, Any] = {coordinates: parts}
    changes |= {name: call.batch_first(name) for name in call.named("bins")}
    changes |= {
        name: call.batch_first(name, rank - 1) for name in call.named("per_coordinate", "mask")
    }
    # A tile covers one element of the new axis.
    changes |= {name: call.batch_first(name).unsqueeze(rank) for name in call.named("tiles")}
    changes |= {name: [1, *call.given[name]] for name in call.named("per_axis")}
    result = call.run(changes)
    if result is None:
        return None, None
    return result.squeeze(rank) if call.declared.returns == ["tiles"] else result, 0
