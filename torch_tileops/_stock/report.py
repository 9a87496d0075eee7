"""Which stock calls ran on our kernels, line by line."""

import math
import os
import sys
import sysconfig
import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from types import FrameType

import torch

from .. import _torch_internals as internals
from .._library import ops
from ..pyg._deferred import outcomes as layer_outcomes

# As Watching in csrc/ops/overrides/tally.h.
FIRST_CALLS, ALL_CALLS, COMPARING = range(3)
watching = FIRST_CALLS

_OWN_FOLDERS = (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))
_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (*_OWN_FOLDERS, *map(sysconfig.get_path, ("stdlib", "purelib")))
)
_NODES_KEPT = 10_000
_ELSEWHERE = "(not traced)"
_FOR_OPS = "torch_tileops", "PyTorch"
_FOR_LAYERS = "torch_tileops, fused", "torch_tileops, not fused"


@dataclass
class _Calls:
    count: int = 0
    our_seconds: float = 0
    stock_seconds: float = 0
    difference: float | None = None


_lock = threading.Lock()
_calls: defaultdict[tuple[str, str, str], _Calls] = defaultdict(_Calls)
# The line that made each recent autograd node, for the calls of its backward pass.
_lines_of_nodes: OrderedDict[int, str] = OrderedDict()


def clear() -> None:
    with _lock:
        _calls.clear()
        layer_outcomes.clear()


def _line_of(frame: FrameType | None) -> str:
    """The innermost that is the user's, or else the innermost that is not PyTorch's or ours."""
    in_a_library = None
    while frame is not None:
        file = frame.f_code.co_filename
        if not file.startswith((*_LIBRARIES, "<frozen")):
            return f"{file}:{frame.f_lineno}"
        if not in_a_library and not file.startswith(_LIBRARIES[: len(_OWN_FOLDERS)]):
            in_a_library = f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return in_a_library or _ELSEWHERE


def _locate(op: str, verdict: str, ours: float, stock: float, difference: float) -> None:
    line, node = _line_of(sys._getframe()), internals.running_node()
    with _lock:
        if node is None:
            _lines_of_nodes[internals.latest_node_number()] = line
            if len(_lines_of_nodes) > _NODES_KEPT:
                _lines_of_nodes.popitem(last=False)
        else:
            line = f"{_lines_of_nodes.get(internals.number_of_node(node), line)} (backward)"
        calls = _calls[line, op, verdict]
        calls.count += 1
        if not math.isnan(difference):
            calls.our_seconds += ours
            calls.stock_seconds += stock
            calls.difference = max(calls.difference or 0, difference)


_library = torch.library.Library("torch_tileops", "IMPL")
_library.impl("_locate_stock_call", internals.never_compiled(_locate), "CPU")


def _as_text(line: str) -> str:
    """A file's name could hold what a terminal takes for a command."""
    line = line.removeprefix(os.path.join(os.getcwd(), ""))
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def _row(line: str, op: str, verdict: str, calls: _Calls, words: tuple[str, str]) -> list[str]:
    row = [_as_text(line), op, str(calls.count)]
    if watching == COMPARING:
        figures = 1e3 * calls.our_seconds, 1e3 * calls.stock_seconds, calls.difference
        row += ["" if calls.difference is None else f"{figure:.3g}" for figure in figures]
    return [*row, f"{words[1]}: {verdict}" if verdict else words[0]]


def rows() -> list[list[str]]:
    with _lock:
        found = [_row(*key, calls, _FOR_OPS) for key, calls in _calls.items()]
    unlocated = zip(*ops._unlocated_stock_calls(), strict=True)
    found += [_row(_ELSEWHERE, op, why, _Calls(n), _FOR_OPS) for op, why, n in unlocated if n > 0]
    for (layer, why), n in list(layer_outcomes.items()):
        found.append(_row(layer, "look-up of nodes", why, _Calls(n), _FOR_LAYERS))
    return found


def report() -> str:
    """A table of the stock calls since the overrides were turned on: what ran where, and why.

    It names the lines of the first 100 calls of each op and outcome, and counts the others.
    ``python -m torch_tileops run --report`` names them all. It also says which layers of PyTorch
    Geometric were fused.

    Example:
        >>> with enable():
        ...     _ = torch.ones(3).index_select(0, torch.tensor([1]))
        >>> print(report().splitlines()[-1].split("  ")[-1])
        PyTorch: it is too small
    """
    found = rows()
    if not found:
        return "torch_tileops has seen no stock scatter or look-up."
    figures = ["ours, ms", "stock, ms", "largest difference"] if watching == COMPARING else []
    table = [["line", "op", "calls", *figures, "ran on"], *found]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
