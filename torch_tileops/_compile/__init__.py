"""``torch.compile(backend="tileops")``: Inductor, once stock scatters have become these ops."""

from collections.abc import Sequence
from typing import Any

from .. import _torch_internals as internals

_ALWAYS = "tileops.always"


def with_passes(options: dict[str, Any]) -> dict[str, Any]:
    """Inductor's options, with our passes after any of the user's."""
    from .graph_pass import RewritePass, SavingPass  # which imports Inductor

    patches = internals.inductor_options() | options
    always = bool(patches.pop(_ALWAYS, False))
    first, last = internals.FIRST_JOINT_PASS, internals.LAST_JOINT_PASS
    return patches | {first: RewritePass(always, patches[first]), last: SavingPass(patches[last])}


def backend(
    module: Any,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """Takes Inductor's ``mode`` and ``options``, and the option ``"tileops.always"``."""
    patches = with_passes(internals.inductor_options(mode) | (options or {}))
    return internals.compile_with_inductor(module, inputs, patches)


# torch.compiler.reset() calls it.
backend.reset = internals.reset_cuda_graphs  # type: ignore[attr-defined]
