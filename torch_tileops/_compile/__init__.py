"""``torch.compile(backend="tileops")``: Inductor, once stock scatters have become these ops."""

from collections.abc import Sequence
from typing import Any

_ALWAYS = "tileops.always"


def backend(
    module: Any,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """Takes Inductor's ``mode`` and ``options``, and the option ``"tileops.always"``."""
    from torch._inductor import config, list_mode_options
    from torch._inductor.compile_fx import compile_fx

    from .graph_pass import RewritePass, SavingPass

    patches = (list_mode_options(mode) if mode else {}) | (options or {})
    always = bool(patches.pop(_ALWAYS, False))
    first, last = "joint_custom_pre_pass", "joint_custom_post_pass"
    patches[first] = RewritePass(always, patches.get(first, getattr(config, first)))
    patches[last] = SavingPass(patches.get(last, getattr(config, last)))
    return compile_fx(module, inputs, config_patches=patches)


def _reset() -> None:
    from torch._inductor.cudagraph_trees import reset_cudagraph_trees

    reset_cudagraph_trees()


backend.reset = _reset  # type: ignore[attr-defined]  # for torch.compiler.reset()
