"""Calls for mypy, which `make lint` runs. It reports each `ignore` that no error needs."""

from torch import Tensor

import torch_tileops as t


def pool(
    src: Tensor,
    index: t.Index,
    size: t.DimSize,
    reduce: t.Reduce,
    fill: t.Number,
    out_of_range: t.OutOfRange,
) -> Tensor:
    return t.scatter(src, index, 0, size, reduce, fill_value=fill, out_of_range=out_of_range)


def update(target: Tensor, index: t.Index, src: Tensor, reduce: t.ReduceInto) -> Tensor:
    return t.scatter_reduce_(target, 0, index, src, reduce)


def claim(
    slots: Tensor, index: t.LaneIndex, owner: t.Operand, order: t.MemoryOrder, scope: t.MemoryScope
) -> Tensor:
    return t.atomic_cas(slots, index, -1, owner, memory_order=order, memory_scope=scope)


def every_index_form(x: Tensor, index: Tensor, reduce: t.Reduce) -> None:
    pool(x, index, None, "mean", 0, "raise")
    pool(x, (index, index), (2, 3), "amax", -1.5, "skip")
    update(x, t.plan(index, 3), x, reduce)
    update(x, index, x, "sub")


def wrong_options(x: Tensor, index: Tensor) -> None:
    t.scatter(x, index, reduce="summ")  # type: ignore[arg-type]
    t.scatter(x, index, reduce="sub")  # type: ignore[arg-type]
    t.scatter_reduce(x, 0, index, x, "summ")  # type: ignore[arg-type]
    t.gather(x, 0, index, out_of_range="clip")  # type: ignore[arg-type]
    t.atomic_add(x, index, 1, memory_order="seq_cst")  # type: ignore[arg-type]
    t.atomic_add(x, index, 1, memory_scope="block")  # type: ignore[arg-type]
    t.scatter(x, [0, 1])  # type: ignore[list-item]
