"""Moves values between ranks without changing them.

A collective works in its tensor's type. So it would round half types once per rank, and neither
Gloo nor NCCL takes some of our integers. Those travel in a wider type.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate

from .. import _torch_internals as internals

CARRIERS = {torch.int16: torch.int32, torch.uint16: torch.int32, torch.uint32: torch.int64}

# For the other kinds of `Partial`, such as "max", every rank may hold the whole value.
_NEUTRAL_PARTS = {"sum": 0, "bxor": 0, "product": 1}


def is_narrow_float(dtype: torch.dtype) -> bool:
    """Whether values of this type are computed with in float32."""
    return dtype.is_floating_point and dtype.itemsize < 4


def is_partial(tensor: DTensor) -> bool:
    return any(placement.is_partial() for placement in tensor.placements)


def all_reduce(local: Tensor, kind: str, mesh: DeviceMesh, dimensions: list[int]) -> Tensor:
    total = local.to(CARRIERS.get(local.dtype, local.dtype))
    for dimension in dimensions:
        total = internals.all_reduce(total, kind, mesh, dimension)
    return total.to(local.dtype)


def local_part(tensor: DTensor, placements: Sequence[Placement]) -> Tensor:
    """What this rank holds of `tensor` under `placements`."""
    local, mesh = internals.local_tensor(tensor), tensor.device_mesh
    pairs = zip(tensor.placements, placements, strict=True)
    if is_partial(tensor) and is_narrow_float(local.dtype):
        local = local.float()
    elif is_partial(tensor) and local.dtype == torch.bool:  # Gloo adds the bytes, which gives 2.
        local = local.int()
    elif any(old != new and not old.is_replicate() for old, new in pairs):
        local = local.to(CARRIERS.get(local.dtype, local.dtype))
    local = internals.redistribute_local(local, tensor, _without_partials(placements))
    local = local.to(tensor.dtype)
    # PyTorch would divide a sum by the number of ranks, which rounds. The first rank keeps it all.
    for dimension, placement in enumerate(placements):
        kind = placement.reduce_op if isinstance(placement, Partial) else None
        if kind in _NEUTRAL_PARTS and mesh.get_local_rank(dimension) > 0:
            local = torch.full_like(local, _NEUTRAL_PARTS[kind])
    return local


def moved(tensor: DTensor, placements: Sequence[Placement] | None = None) -> DTensor:
    """`tensor` under `placements`. By default, it is only rid of a reduction that is still due."""
    placements = placements or _without_partials(tensor.placements)
    local, mesh = local_part(tensor, placements), tensor.device_mesh
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=tensor.shape, stride=tensor.stride()
    )


def _without_partials(placements: Sequence[Placement]) -> tuple[Placement, ...]:
    return tuple(Replicate() if placement.is_partial() else placement for placement in placements)
