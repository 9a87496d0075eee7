"""Rules for DTensor. The derivatives need none of their own, as they are made of these ops."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from .._library import ops
from .._schemas import Arguments, by_name
from .layout import Label, Labels, Spread
from .partial import KINDS, Share, result_type
from .traffic import HALF_TYPES, all_reduce, is_partial, moved

Rule = Callable[[Any, Arguments], Any]


def _rule_for(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        def handle(op_call: Any, args: Any, kwargs: Any) -> Any:
            with torch.no_grad():  # Autograd has seen the call already.
                return rule(op_call, by_name(op_call, args, kwargs))

        # A sharding strategy could not change the local call, as means and extremes must.
        for name in names:
            DTensor._op_dispatcher._custom_op_handlers[getattr(ops, name).default] = handle
        return rule

    return register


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


def _can_share(given: Arguments) -> bool:
    """Anything else goes to the op as it is, which says what is wrong with it."""
    reduce, own, dtype = given["reduce"], given["src"].dtype, result_type(given)
    is_wider = torch.promote_types(own, dtype) == dtype and own.is_complex == dtype.is_complex
    if not is_wider or ("input" in given and given["input"].dtype != own):
        return False
    if reduce in ("sub", "div"):
        return bool(given.get("include_self"))
    return reduce in KINDS and (reduce != "mean" or dtype != torch.bool)


def _reduced(op: Any, spread: Spread, axes: _Axes) -> DTensor:
    over = spread.summed_over(axes.bins)
    if not over:
        return spread.result(op(**spread.local), axes.bins)
    indexed = {label for labels in axes.index().values() for label in labels}
    share = Share(op, spread, over, [a for a in axes.before + axes.after if a not in indexed])
    return spread.result(share.compute(), axes.bins, None if share.is_whole else share.kind)


@_rule_for("scatter")
def _scatter(op: Any, given: Arguments) -> DTensor:
    axes = _Axes(given, given["src"], _entry_axes(given), _can_share(given))
    return _reduced(op, Spread(given, {"src": axes.entries} | axes.index(), True), axes)


@_rule_for("scatter_reduce")
def _scatter_reduce(op: Any, given: Arguments) -> DTensor:
    axes = _Axes(given, given["input"], len(given["index"]), _can_share(given))
    labels: dict[str, Labels] = {"src": axes.entries, "input": axes.bins}
    return _reduced(op, Spread(given, labels | axes.index(), given["is_tuple"]), axes)


@_rule_for("scatter_reduce_")
def _scatter_reduce_in_place(op: Any, given: Arguments) -> None:
    input, result = given["input"], _scatter_reduce(ops.scatter_reduce.default, given)
    if is_partial(input) and result.placements != input.placements:
        result = moved(result, input.placements)
    input.copy_(result)


@_rule_for("gather", "_gather_winners")
def _gather(op: Any, given: Arguments) -> DTensor:
    # An `arg` holds positions in the whole index.
    axes = _Axes(given, given["input"], len(given["index"]), "arg" not in given)
    tables: dict[str, Labels] = {name: axes.bins for name in ("input", "arg") if name in given}
    spread = Spread(given, tables | axes.index(), given["is_tuple"])
    return spread.result(op(**spread.local), axes.entries)


@_rule_for(*(f"scatter_{name}" for name in ("max", "min", "softmax", "log_softmax", "logsumexp")))
def _statistic(op: Any, given: Arguments) -> Any:
    axes = _Axes(given, given["src"], _entry_axes(given), splits_entries=False)
    spread = Spread(given, {"src": axes.entries} | axes.index(), True)
    result = op(**spread.local)
    if isinstance(result, Tensor):
        return spread.result(result, axes.entries if "softmax" in op.name() else axes.bins)
    return tuple(spread.result(part, axes.bins) for part in result)


@_rule_for("bincount")
def _bincount(op: Any, given: Arguments) -> DTensor:
    axes = _Axes(given, given["index"][0], _entry_axes(given), splits_entries=True)
    spread = Spread(given, axes.index(), True)
    return spread.result(op(**spread.local), [])


@_rule_for("_size_for")
def _size_for(op: Any, given: Arguments) -> DTensor:
    spread = Spread(given, {"index": range(given["index"].dim())}, False)
    size = all_reduce(op(**spread.local), "max", spread.mesh, spread.summed_over([]))
    return spread.result(size, [], kind=None)


def _spread_messages(given: Arguments, splits_entries: bool) -> tuple[Spread, _Axes, Labels]:
    axes = _Axes(given, given["src"], len(given["src_index"]), splits_entries)
    sources, weights = axes.around([None] * len(given["src_index"])), [*axes.walk, *axes.after]
    labels = axes.index() | axes.index("src_index", given["src_index"])
    others = {"src": sources, "target": axes.bins, "weight": weights}
    labels |= {name: them for name, them in others.items() if given.get(name) is not None}
    for place, them in zip(range(len(given["gate"] or ())), others.values(), strict=False):
        labels[f"gate[{place}]"] = them
    return Spread(given, labels, False), axes, weights


def _autograd_will_round() -> bool:
    """Whether the gradient of the running node's first input may be cast to a half type."""
    node = torch._C._current_autograd_node()
    if node is None:  # as under compiled autograd
        return True
    receiver, place = node.next_functions[0]
    return receiver is not None and receiver._input_metadata[place].dtype in HALF_TYPES


@_rule_for("scatter_messages")
def _scatter_messages(op: Any, given: Arguments) -> DTensor:
    spread, axes, _ = _spread_messages(given, _can_share(given))
    result = _reduced(op, spread, axes)
    # The gradient of a half `src` may be float32. Autograd would round each rank's part of it.
    if given["is_transposed"] and is_partial(result) and _autograd_will_round():
        return moved(result)
    return result


@_rule_for("_message_dots")
def _message_dots(op: Any, given: Arguments) -> DTensor:
    spread, _, weights = _spread_messages(given, splits_entries=True)
    labels, dtype = weights[: given["weight_rank"]], result_type(given)
    over = spread.summed_over(labels)
    if not over or dtype not in HALF_TYPES:
        return spread.result(op(**spread.local), labels)
    part = op(**(spread.local | {"dtype": torch.float32}))
    return spread.result(all_reduce(part, "sum", spread.mesh, over).to(dtype), labels, kind=None)


@_rule_for("plan", "plan_from_offsets", "_check_plan")
def _replicated(op: Any, given: Arguments) -> Any:
    spread = Spread(given, {}, False)
    results = op(**spread.local)
    return results and tuple(spread.result(result, []) for result in results)
