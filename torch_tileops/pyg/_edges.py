"""Stand-ins for what PyTorch Geometric does to a graph before a layer: loops, degrees and norms.

As in `_stand_ins.py`, ``None`` leaves a call to the original. That takes edges with values, and
compiled calls, where the compiler fuses its steps.
"""

import sys
from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .._ops.gather import gather
from .._torch_internals import without_python_wrapper
from ._stand_ins import takes

_edit_loops = without_python_wrapper(ops._edit_loops.default)
_bincount = without_python_wrapper(ops.bincount.default)
_TARGET_ROWS = {"source_to_target": 1, "target_to_source": 0}
# With fewer entries, in all or for each node, the CPU's stock loop counts them sooner.
_FEWEST_ENTRIES, _FEWEST_PER_NODE = 2**16, 4


def _takes_nodes(nodes: Tensor, num_nodes: Any) -> bool:
    return (
        not torch.compiler.is_compiling()
        and type(nodes) is Tensor
        and takes(nodes, (torch.int64,))
        and (num_nodes is None or type(num_nodes) is int)
    )


def _node_count(nodes: Tensor, num_nodes: int | None) -> int:
    return ops.infer_dim_size.default(nodes) if num_nodes is None else num_nodes


def _with_loops(
    edge_index: Tensor, edge_attr: Tensor | None, num_nodes: Any, drops_old: bool
) -> tuple[Tensor, None] | None:
    if edge_attr is not None or not _takes_nodes(edge_index, num_nodes):
        return None
    return _edit_loops(edge_index, _node_count(edge_index, num_nodes), drops_old), None


def remove_self_loops(
    edge_index: Tensor, edge_attr: Tensor | None = None
) -> tuple[Tensor, None] | None:
    return _with_loops(edge_index, edge_attr, 0, drops_old=True)


def add_self_loops(
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    fill_value: Any = None,
    num_nodes: int | tuple[int, int] | None = None,
) -> tuple[Tensor, None] | None:
    return _with_loops(edge_index, edge_attr, num_nodes, drops_old=False)


def add_remaining_self_loops(
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    fill_value: Any = None,
    num_nodes: int | None = None,
) -> tuple[Tensor, None] | None:
    return _with_loops(edge_index, edge_attr, num_nodes, drops_old=True)


def degree(
    index: Tensor, num_nodes: int | None = None, dtype: torch.dtype | None = None
) -> Tensor | None:
    if not _takes_nodes(index, num_nodes) or index.dim() != 1:
        return None
    if index.is_cpu and index.numel() < max(_FEWEST_ENTRIES, _FEWEST_PER_NODE * (num_nodes or 0)):
        return None
    return _degrees(index, _node_count(index, num_nodes), dtype)


def _degrees(index: Tensor, num_nodes: int, dtype: torch.dtype | None) -> Tensor:
    return _bincount([index], [num_nodes]).to(dtype or torch.get_default_dtype())


def _is_our_step(name: str) -> bool:
    """Whether the original norm would call a function of ours there, and not a program's own."""
    step = getattr(sys.modules["torch_geometric.nn.conv.gcn_conv"], name, None)
    return bool(getattr(step, "__globals__", {}).get("__package__") == __package__)


def gcn_norm(
    edge_index: Tensor,
    edge_weight: Tensor | None = None,
    num_nodes: int | None = None,
    improved: bool = False,
    add_self_loops: bool = True,
    flow: str = "source_to_target",
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor] | None:
    is_usual = edge_weight is None and not improved and flow in _TARGET_ROWS
    if not (is_usual and _takes_nodes(edge_index, num_nodes) and edge_index.shape[:-1] == (2,)):
        return None
    if not (_is_our_step("add_remaining_self_loops") and _is_our_step("scatter")):
        return None
    num_nodes = _node_count(edge_index, num_nodes)
    edges = _edit_loops(edge_index, num_nodes, True) if add_self_loops else edge_index
    scales = _degrees(edges[_TARGET_ROWS[flow]], num_nodes, dtype).pow_(-0.5)
    if not add_self_loops:  # Only then can a degree be 0.
        scales.nan_to_num_(posinf=0)
    return edges, torch.mul(*gather(scales, 0, edges.flatten()).view(edges.shape).unbind())
