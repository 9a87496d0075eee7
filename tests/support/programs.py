"""Small programs that between them call every op, for the tests of PyTorch's compilers and modes.

Each takes rows `x` [E, 4], an `index` [E] and a `table` [bins, 4], and changes none of them.
"""

import pytest
import torch

import torch_tileops as t


def reductions(x, index, table):
    bins = table.shape[0]
    means = t.scatter(x, index, 0, bins, "mean", fill_value=0.5, deterministic=True)
    best = t.scatter_reduce(table, 0, index, x.sin(), "amax", include_self=False)
    t.scatter_reduce_(best, 0, index, x, "sum")
    wide = t.scatter(x.T, (index,), 1, (bins,), "prod", dtype=torch.float64, out_of_range="skip")
    return means, t.gather(best, 0, index, fill_value=2), wide, t.bincount(index, bins)


def statistics(x, index, table):
    names = "softmax", "log_softmax", "logsumexp", "var", "std"
    operands = x, index, 0, table.shape[0]
    results = [getattr(t, f"scatter_{name}")(*operands) for name in names]
    return *(r.clamp_min(-9) for r in results), *t.scatter_max(*operands), *t.scatter_min(*operands)


def messages(x, index, table):
    plan = t.plan(index, table.shape[0])
    segments = t.plan_from_offsets(plan.offsets, x.shape[0])
    return (
        t.scatter(table, plan, src_index=index // 2, weight=x[:, 0]),
        t.scatter(table, index, 0, table.shape[0], "amax", src_index=plan),
        t.scatter(x, segments, reduce="mean", weight=x[:, 1]),
        t.gather(t.scatter(x, plan), 0, plan),
    )


def atomics(x, index, table):
    counts, canvas = table[:, 0].detach().int(), table.clone()
    names = "add", "min", "max", "and", "or", "xor", "xchg"
    found = [getattr(t, f"atomic_{n}")(counts[1:], index, 3, deterministic=True) for n in names]
    found.append(t.atomic_cas(counts, index, 3, index.int(), mask=index > 1, deterministic=True))
    for name in ("and", "or", "xor"):
        getattr(t, f"tile_atomic_{name}")(counts, index, found[0][:, None])
    t.atomic_max(canvas, (index, 1), x[:, 0])
    for name, tiles in ("min", x), ("max", x.cos()), ("add", x):
        getattr(t, f"tile_atomic_{name}")(canvas, (index, 0), tiles[:, None], step=(1, 2))
    return *found, counts, t.gather_tiles(canvas, (index, 1), (2, 2), fill_value=1)


def inferred_sizes(x, index, table):
    plan = t.plan(index, None)
    return (
        t.scatter(x, index, reduce="mean") * 2,
        t.scatter_max(x, index)[0],
        t.scatter_softmax(x, index),
        t.scatter_std(x, index),
        t.scatter(table, plan, src_index=index),
        t.bincount(index),
    )


SIZED = [reductions, statistics, messages, atomics]
ALL = [*SIZED, inferred_sizes]


def over(programs):
    return pytest.mark.parametrize("program", programs, ids=lambda program: program.__name__)


def inputs(device, length=20, bins=6, dtype=torch.float32):
    options = {"dtype": dtype, "device": device, "requires_grad": True}
    x, table = (torch.randn(rows, 4, **options) for rows in (length, bins))
    return x, torch.randint(bins, (length,), dtype=torch.int8, device=device), table


def with_gradients(program, *inputs):
    """A program's results, and then the gradients of a loss on all of them."""
    results = program(*inputs)
    loss = sum(r.sin().sum() for r in results if r.is_floating_point())
    leaves = [i for i in inputs if torch.is_tensor(i) and i.requires_grad]
    return *results, *torch.autograd.grad(loss, leaves, materialize_grads=True)


def assert_same(found, expected):
    torch.testing.assert_close(tuple(found), tuple(expected), atol=1e-4, rtol=1e-4)


def flat_loss(program, index):
    def loss(x, table):
        return sum(r.sin().sum() for r in program(x, index, table) if r.is_floating_point())

    return loss
