"""Tells when a graph is being recorded that must run without this package."""

import torch
from torch.jit import is_scripting, is_tracing  # type: ignore[attr-defined]

__all__ = ["is_recording", "is_scripting", "is_tracing"]


def is_recording() -> bool:
    """Whether this is TorchScript, ``torch.jit.trace`` or an ONNX export.

    Write ``if is_scripting() or is_recording()``: TorchScript leaves the other branch out of its
    archive only if the condition names ``is_scripting`` itself.
    """
    if is_scripting() or is_tracing():
        return True
    # The first use of torch.onnx imports it, which is slow.
    return torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()
