"""One or more sample calls of every op. They drive the tests of derivatives, vmap, opcheck, the
compilers, export, DTensor and PyTorch's modes, so a new op needs only a row here.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch

import torch_tileops as t


class Operands:
    """Rows `x` [E, 4], an `index` [E] and a `table` [bins, 4], which no sample may change, and
    two targets for those that work in place."""

    def __init__(self, x, index, table):
        self.x, self.index, self.table, self.bins = x, index, table, table.shape[0]
        self.counts, self.canvas = table[:, 0].detach().int(), table.clone()


class Sample(NamedTuple):
    op: Callable
    call: Callable  # takes the op and the operands, and returns a tensor, a tuple or None
    variant: str = ""
    changes: str = ""  # the target that is a result too

    @property
    def name(self):
        return f"{self.op.__name__}-{self.variant}".rstrip("-")


def each(ops, *rest, **more):
    return [Sample(op, *rest, **more) for op in ops]


def plan_of(a):
    return t.plan(a.index, a.bins)


def extremes(op, a):
    return op(a.table, 0, a.index, a.x.sin(), "amax", include_self=False)


def there_and_back(op, a):
    plan = op(a.index, a.bins)
    return t.gather(t.scatter(a.x, plan), 0, plan)


def on_floats(op, a):
    """Without the old values, which have no derivative."""
    op(a.canvas, (a.index, 1), a.x[:, 0], deterministic=True)


REDUCTIONS = [
    Sample(
        t.scatter,
        lambda op, a: op(a.x, a.index, 0, a.bins, "mean", fill_value=0.5, deterministic=True),
        "mean",
    ),
    Sample(
        t.scatter_reduce_,
        lambda op, a: op(extremes(t.scatter_reduce, a), 0, a.index, a.x, "sum", deterministic=True),
    ),
    Sample(t.scatter_reduce, extremes),
    Sample(
        t.scatter,
        lambda op, a: op(
            a.x.T, (a.index,), 1, (a.bins,), "prod", dtype=torch.float64, out_of_range="skip"
        ),
        "wide_product",
    ),
    Sample(t.gather, lambda op, a: op(a.table, 0, a.index, fill_value=2)),
    Sample(t.bincount, lambda op, a: op(a.index, a.bins)),
]

STATISTICS = [
    *each(
        [
            t.scatter_softmax,
            t.scatter_log_softmax,
            t.scatter_logsumexp,
            t.scatter_var,
            t.scatter_std,
        ],
        lambda op, a: op(a.x, a.index, 0, a.bins).clamp_min(-9),
    ),
    *each([t.scatter_max, t.scatter_min], lambda op, a: op(a.x, a.index, 0, a.bins)),
]

MESSAGES = [
    Sample(
        t.scatter,
        lambda op, a: op(a.table, plan_of(a), src_index=a.index // 2, weight=a.x[:, 0]),
        "weighted_messages",
    ),
    Sample(
        t.scatter,
        lambda op, a: op(a.table, a.index, 0, a.bins, "amax", src_index=plan_of(a)),
        "largest_message",
    ),
    Sample(
        t.plan_from_offsets,
        lambda op, a: t.scatter(
            a.x, op(plan_of(a).offsets, a.x.shape[0]), reduce="mean", weight=a.x[:, 1]
        ),
    ),
    Sample(t.plan, there_and_back),
    Sample(
        t.scatter,
        lambda op, a: op(
            a.table.unflatten(1, (2, 2)),
            a.index,
            0,
            a.bins,
            src_index=a.index // 2,
            weight=a.x[:, None, :2],
        ),
        "weight_per_channel",
    ),
    Sample(
        t.scatter_reduce,
        lambda op, a: op(
            a.table, 0, a.index, a.table.cos(), "amax", src_index=a.index // 2, weight=a.x
        ),
        "messages",
    ),
    Sample(
        t.scatter_reduce_,
        lambda op, a: op(extremes(t.scatter_reduce, a), 0, a.index, a.x, "sum", weight=-0.5),
        "sparse_update",
    ),
    Sample(t.scatter_reduce, lambda op, a: op(a.table, 0, a.index, 1.5, "mean"), "number"),
    Sample(t.gather_dot, lambda op, a: op(a.table, plan_of(a), a.x, None)),
    Sample(t.gather_dot, lambda op, a: op(a.table, a.index // 2, a.table.sin(), a.index), "pairs"),
    Sample(t.plan, lambda op, a: t.scatter(a.x, op((a.index, a.index % 2), (a.bins, 2))), "tuple"),
    Sample(
        t.plan,
        lambda op, a: t.scatter(a.x.T, op(a.index.expand(4, -1), a.bins), 1, reduce="mean"),
        "rows",
    ),
]

BINNING = [
    Sample(t.histogram, lambda op, a: op(a.index, 3, (0, 2.5))),
    Sample(
        t.histogram,
        lambda op, a: op(
            (a.index[:, None], a.index[:4] // 2), (a.bins, 2), weight=a.x, deterministic=True
        ),
        "weighted",
    ),
    Sample(t.factorize, lambda op, a: op(a.index, a.bins)),
]

EXACT = [
    Sample(
        t.scatter,
        lambda op, a: op(a.x[:, :1], a.index[:, None].expand(-1, 2), 0, a.bins, exact=True),
        "exact",
    ),
    Sample(
        t.scatter_reduce,
        lambda op, a: op(a.table, 0, a.index, a.x[0, 0], "mean", weight=a.x[:, 1], exact=True),
        "exact",
    ),
]

ATOMICS = [
    *each(
        [
            t.atomic_add,
            t.atomic_min,
            t.atomic_max,
            t.atomic_and,
            t.atomic_or,
            t.atomic_xor,
            t.atomic_xchg,
        ],
        lambda op, a: op(a.counts[1:], a.index, 3, deterministic=True),
        changes="counts",
    ),
    Sample(
        t.atomic_cas,
        lambda op, a: op(a.counts, a.index, 3, a.index.int(), mask=a.index > 1, deterministic=True),
        changes="counts",
    ),
    *each(
        [t.tile_atomic_and, t.tile_atomic_or, t.tile_atomic_xor],
        lambda op, a: op(a.counts, a.index, a.index.int()[:, None] + 5),
        changes="counts",
    ),
    Sample(t.atomic_max, on_floats, "floats", changes="canvas"),
    *each(
        [t.tile_atomic_min, t.tile_atomic_add],
        lambda op, a: op(a.canvas, (a.index, 0), a.x[:, None], step=(1, 2)),
        changes="canvas",
    ),
    Sample(
        t.tile_atomic_max,
        lambda op, a: op(a.canvas, (a.index, 0), a.x.cos()[:, None], step=(1, 2)),
        changes="canvas",
    ),
    Sample(t.gather_tiles, lambda op, a: op(a.canvas, (a.index, 1), (2, 2), fill_value=1)),
]

# Their results' shapes depend on the index's values.
INFERRED_SIZES = [
    Sample(t.scatter, lambda op, a: op(a.x, a.index, reduce="mean") * 2, "inferred"),
    Sample(t.scatter_max, lambda op, a: op(a.x, a.index)[0], "inferred"),
    *each([t.scatter_softmax, t.scatter_std], lambda op, a: op(a.x, a.index), "inferred"),
    Sample(
        t.plan, lambda op, a: t.scatter(a.table, op(a.index, None), src_index=a.index), "inferred"
    ),
    Sample(t.bincount, lambda op, a: op(a.index), "inferred"),
    Sample(t.factorize, lambda op, a: op(a.index), "inferred"),
]

SIZED = [*REDUCTIONS, *STATISTICS, *MESSAGES, *BINNING, *EXACT, *ATOMICS]
ALL = [*SIZED, *INFERRED_SIZES]


def run(samples, x, index, table):
    """All their results. Each sample finds the targets as the one before left them."""
    operands, results, changed = Operands(x, index, table), [], {}
    for sample in samples:
        found = sample.call(sample.op, operands)
        if found is not None:
            results.extend(found if isinstance(found, tuple) else [found])
        if sample.changes:
            changed[sample.changes] = getattr(operands, sample.changes)
    return *results, *changed.values()
