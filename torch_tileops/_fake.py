"""What tracing needs beyond the library's Meta kernels, which hold the shape rules."""

import torch

from ._library import ops


@torch.library.register_fake(ops.synchronize.default)
def _synchronize(device: torch.device | None = None) -> None:
    return None


@torch.library.register_fake(ops._constant.default)
def _constant(value: float, dtype: int, device: torch.device, name: str) -> torch.Tensor:
    constant: torch.Tensor = torch.ops.aten.empty([], dtype=dtype, device=device)
    return constant


# They return nothing, so a compiler would drop them.
torch.fx.has_side_effect(ops._check_plan.default)
torch.fx.has_side_effect(ops._check_shaped_plan.default)
torch.fx.has_side_effect(ops.synchronize.default)
