"""Collecting a GPU's deferred error."""

import torch

from .._calls import caller

_synchronize = caller("synchronize")


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Waits for a GPU, and raises the ``IndexError`` of its first uncollected bad index, once.

    Any blocking read by the host, such as ``item`` or ``cpu``, raises it too. ``None`` stands for
    every GPU that these ops have run on. On the CPU there is nothing to do. Inside compiled code it
    may run ahead of other calls, so call it after a compiled function.

    Example:
        >>> synchronize()  # No call has met a bad index, so it returns.
    """
    _synchronize(device)
