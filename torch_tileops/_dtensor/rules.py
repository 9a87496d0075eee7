"""Each family's rule labels the axes of a call by their roles, and calls the op on local parts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from .._declarations import DECLARATIONS, Arguments, Declaration
from .._library import ops
from .._torch_internals import gradient_type, local_tensor, running_node
from .layout import Label, Labels, Spread
from .partial import KINDS, Share
from .traffic import all_reduce, is_narrow_float, is_partial, moved


class _Axes:
    """The labels of a call, from an operand `like` that has `replaced` axes from `dim` on."""

    def __init__(self, given: Arguments, like: Tensor, replaced: int, splits_entries: bool) -> None:
        self._parts: list[Tensor] = given["index"]
        self._is_tuple = given.get("is_tuple", True)
        rank = like.dim() if self._is_tuple else max(like.dim(), 1)
        dim = given.get("dim", 0)
        dim += rank if dim < 0 else 0
        self.before, self.after = list(range(dim)), list(range(dim + replaced - rank, 0))
        self.walk: list[Label] = [
            f"entry {axis}" if splits_entries else None for axis in range(_entry_axes(given))
        ]
        self.entries = self.around(self.walk)
        self.bins = self.around([None] * len(self._parts))

    def around(self, middle: Labels) -> list[Label]:
        return [*self.before, *middle, *self.after]

    def index(self, name: str = "index", parts: Sequence[Tensor] = ()) -> dict[str, Labels]:
        return {f"{name}[{n}]": self._of_part(part) for n, part in enumerate(parts or self._parts)}

    def _of_part(self, part: Tensor) -> Labels:
        if self._is_tuple or part.dim() <= 1:
            return self.walk[len(self.walk) - part.dim() :]
        return self.entries[: part.dim()]


def _entry_axes(given: Arguments) -> int:
    return (
        max((part.dim() for part in given["index"]), default=0)
        if given.get("is_tuple", True)
        else 1
    )


def _on_meta(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_on_meta, value))
    return torch.empty_like(value, device="meta") if isinstance(value, Tensor) else value


def _result_type(op: Any, spread: Spread) -> torch.dtype:
    """From a call on meta tensors, which also checks the given types and options."""
    result: Tensor = op(*map(_on_meta, spread.local.values()))
    return result.dtype


def _reduced(op: Any, spread: Spread, axes: _Axes) -> DTensor:
    over = spread.summed_over(axes.bins)
    if not over:
        return spread.result(op(**spread.local), axes.bins)
    # First, since a share calls the op with other types and options, which could hide a fault.
    dtype = _result_type(op, spread)
    rounds = dtype.is_floating_point or dtype.is_complex
    if rounds and KINDS[spread.local["reduce"]] == "sum" and spread.local["exact"]:
        raise NotImplementedError(
            "exact=True needs all entries of a bin on one rank, but they are sharded. "
            "Replicate them first."
        )
    indexed = {label for labels in axes.index().values() for label in labels}
    share = Share(
        op, spread, over, [a for a in axes.before + axes.after if a not in indexed], dtype
    )
    return spread.result(share.compute(), axes.bins, None if share.is_whole else share.kind)


def over_bins(declared: Declaration, given: Arguments) -> Any:
    entries, tables = declared.named("entries"), declared.named("bins", "positions")
    # Entries may stay sharded if ranks can combine their results, or have nothing to combine: in a
    # look-up or a count. A statistic needs all of a bin, and a position counts the whole index.
    reduces = "reduce" in given
    splits_entries = reduces or not (entries or declared.named("positions"))
    if tables:
        axes = _Axes(given, given[tables[0]], len(given["index"]), splits_entries)
    else:
        like = given[entries[0]] if entries else given["index"][0]
        axes = _Axes(given, like, _entry_axes(given), splits_entries)
    labels = dict.fromkeys(entries, axes.entries) | dict.fromkeys(tables, axes.bins) | axes.index()
    spread = Spread(declared, given, labels, broadcasts=not tables or given["is_tuple"])
    if reduces:
        return _reduced(declared.op, spread, axes)

    def whole(role: str, part: Tensor) -> DTensor:
        return spread.result(part, axes.entries if role == "entries" else axes.bins)

    results, roles = declared.op(**spread.local), declared.returns
    return tuple(map(whole, roles, results)) if len(roles) > 1 else whole(roles[0], results)


def through_a_copy(declared: Declaration, given: Arguments) -> None:
    """For an op that writes in place. Its result may be placed otherwise than its target."""
    target = given[str(declared.written)]
    rule = over_messages if declared.family == "messages" else over_bins
    result = rule(DECLARATIONS[str(declared.out_of_place)], given)
    if result.placements != target.placements:
        result = moved(result, target.placements)
    local_tensor(target).copy_(local_tensor(result))  # DTensor's copy_ refuses some partial ones.


def over_messages(declared: Declaration, given: Arguments) -> DTensor:
    axes = _Axes(given, given["src"], len(given["src_index"]), splits_entries=True)
    by_role = {
        "sources": axes.around([None] * len(given["src_index"])),
        "bins": axes.bins,
        "weights": [*axes.walk, *axes.after],
    }
    labels = axes.index() | axes.index("src_index", given["src_index"])
    for name in declared.named(*by_role):
        if given[name] is not None:
            labels[name] = by_role[declared.roles[name]]
    for part, role in zip(range(len(given.get("gate") or ())), by_role, strict=False):
        labels[f"gate[{part}]"] = by_role[role]
    spread = Spread(declared, given, labels, broadcasts=False)
    if declared.returns == ["weights"]:
        kept = enumerate(by_role["weights"][: given["weight_rank"]])
        units = given["unit_axes"]
        return _per_edge(declared.op, spread, [None if units >> n & 1 else x for n, x in kept])

    result = _reduced(declared.op, spread, axes)
    # The gradient of a half `src` may be float32. Autograd would round each rank's part of it.
    if given.get("is_transposed") and is_partial(result) and _autograd_will_round():
        return moved(result)
    return result


def _per_edge(op: Any, spread: Spread, labels: Labels) -> DTensor:
    """A sum over each edge's columns. If those are sharded, a half result is rounded once."""
    over = spread.summed_over(labels)
    if not over or not is_narrow_float(dtype := _result_type(op, spread)):
        return spread.result(op(**spread.local), labels)
    part = op(**(spread.local | {"dtype": torch.float32}))
    return spread.result(all_reduce(part, "sum", spread.mesh, over).to(dtype), labels, kind=None)


def _autograd_will_round() -> bool:
    """Whether a gradient of the running node's inputs may be cast to a half type."""
    node = running_node()
    if node is None:  # as under compiled autograd
        return True
    receivers = (pair for pair in node.next_functions if pair[0] is not None)
    return any(is_narrow_float(gradient_type(*pair)) for pair in receivers)


def gradients_apart(declared: Declaration, given: Arguments) -> tuple[DTensor, DTensor]:
    """The sums and the dot products may be placed differently."""
    src, target, weight, dim = (given[name] for name in ("src", "target", "weight", "dim"))
    names = "index", "src_index", "dim", "plan", "src_plan", "gate", "is_transposed", "rectifies"
    edges = {name: given[name] for name in names}
    bins = target.shape[dim : dim + len(given["index"])]
    units = sum(1 << axis for axis, size in enumerate(weight.shape) if axis > 0 and size == 1)
    options = {"dim_size": bins, "out_of_range": "skip", "deterministic": True}
    form = {"weight_rank": weight.dim(), "dtype": weight.dtype, "unit_axes": units}
    return (
        ops.scatter_messages(src, weight=weight, **edges, **options),
        ops._message_dots(src, target, **edges, **form),
    )


def replicated(declared: Declaration, given: Arguments) -> Any:
    spread = Spread(declared, given, {}, broadcasts=False)
    results = declared.op(**spread.local)
    if isinstance(results, Tensor):
        return spread.result(results, [])
    return results and tuple(spread.result(result, []) for result in results)


def largest_of_all_ranks(declared: Declaration, given: Arguments) -> DTensor:
    spread = Spread(declared, given, {"index": range(given["index"].dim())}, broadcasts=False)
    size = all_reduce(declared.op(**spread.local), "max", spread.mesh, spread.summed_over([]))
    return spread.result(size, [], kind=None)
