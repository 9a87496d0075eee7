"""Turns the overrides of stock ops on and off, with the compiler's pass and PyTorch Geometric."""

import sys
import threading
import warnings
from collections.abc import Callable

from .. import _torch_internals as internals
from .. import pyg
from .._after_import import after_import
from .._compile import with_passes
from .._library import ops
from . import report

_lock = threading.RLock()
_holders: set["Enabled"] = set()
_undo: list[Callable[[], None]] = []


class Enabled:
    """One call of :func:`enable`. The overrides stay for as long as any is in force."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        with _lock:
            _holders.discard(self)
            if not _holders:
                disable()


def enable() -> Enabled:
    """Runs stock scatters and look-ups on our kernels where that is faster, in the whole process.

    It covers eager mode, plain ``torch.compile`` and PyTorch Geometric. ``with enable():`` ends it
    on leaving, unless another call is still in force. A switch makes compiled code compile again.

    Example:
        >>> with enable():
        ...     torch.zeros(3).scatter_add(0, torch.tensor([2, 2], dtype=torch.int8), torch.ones(2))
        tensor([0., 0., 2.])
    """
    holder = Enabled()
    with _lock:
        if not _holders:
            report.clear()
            _undo.append(internals.change_inductor_options(with_passes))
            _undo.append(lambda: ops._override_stock(False, report.watching))
        _holders.add(holder)
        ops._override_stock(True, report.watching)
        if "torch_geometric" in sys.modules:
            _join_pyg()
    return holder


def disable() -> None:
    """Undoes every :func:`enable`.

    Example:
        >>> _ = enable()
        >>> disable()
    """
    with _lock:
        _holders.clear()
        while _undo:
            _undo.pop()()


def _join_pyg(*_: object) -> None:
    with _lock:
        if _holders and not pyg._swaps:
            with warnings.catch_warnings():  # What it does not recognise, it leaves alone.
                warnings.simplefilter("ignore")
                pyg.enable()
            _undo.append(pyg.disable)


after_import("torch_geometric", _join_pyg)
