"""What tracing needs beyond the library's Meta kernels, which hold the shape rules."""

import torch
from torch._library.effects import EffectType

from ._library import ops

_library = torch.library.Library("torch_tileops", "FRAGMENT")


@torch.library.register_fake(ops.infer_dim_size.default, lib=_library)
def _infer_dim_size(index: torch.Tensor) -> torch.SymInt:
    return torch.library.get_ctx().new_dynamic_size()


@torch.library.register_fake(ops.synchronize.default, lib=_library)
def _synchronize(device: torch.device | None = None) -> None:
    return None


# It returns nothing, so a compiler would drop it.
_library._register_effectful_op("torch_tileops::synchronize", EffectType.ORDERED)
