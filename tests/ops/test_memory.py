"""Running out of memory, sizes that no memory holds, and leaks."""

import ctypes
import gc
import itertools
import time

import pytest
import torch

import torch_tileops as t
from benchmarks.timing import workspace_bytes
from tests.support import programs
from tests.support.processes import run_python
from tests.support.strategies import FAMILIES, forced, last_strategy

IN_PLACE = {
    "sum": lambda target, index, x: t.scatter_reduce_(target, 0, index, x, "sum"),
    "mean": lambda target, index, x: t.scatter_reduce_(target, 0, index, x, "mean"),
    "scalars": lambda target, index, x: t.scatter_reduce_(target[:, 0], 0, index, x[:, 0], "sum"),
    "add": lambda target, index, x: t.atomic_add(target, (index, 1), x[:, 0], deterministic=True),
    "max": lambda target, index, x: t.atomic_max(target, (index, 1), 7),
    "xchg": lambda target, index, x: t.atomic_xchg(target, (index, 1), 7),
    "cas": lambda target, index, x: t.atomic_cas(target, (index, 1), 1, 7, deterministic=True),
    "tiles": lambda target, index, x: t.tile_atomic_add(
        target, (index, 0), x.view(-1, 2, 2), step=(1, 1), deterministic=True
    ),
}


@pytest.mark.backends("cpu")
def test_the_guards_see_a_write_past_the_end(device, guarded_memory):
    tensor = torch.empty(3, dtype=torch.uint8)
    ctypes.memset(tensor.data_ptr(), 0, 4)
    del tensor
    assert guarded_memory.take_broken_bands() == 1


@pytest.mark.backends("cpu", "wave32")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", IN_PLACE)
def test_whichever_allocation_fails_the_target_is_unchanged(device, guarded_memory, name, family):
    index, x = torch.randint(300, (5000,)).short(), torch.randint(5, (5000, 4)).float()
    target, expected = torch.ones(300, 4), torch.ones(300, 4)
    IN_PLACE[name](expected, index, x)
    with forced(family):
        for allocations in itertools.count():
            guarded_memory.fail_after(allocations)
            try:
                IN_PLACE[name](target, index, x)
                break
            except torch.OutOfMemoryError:
                assert (target == 1).all()
            finally:
                guarded_memory.fail_after(-1)
    # A small table needs no memory, and nor do owners.
    assert allocations > 0 or last_strategy().startswith(("table/", "owner"))
    assert torch.equal(target, expected)


def test_a_mean_frees_the_workspace_of_its_counting(device):
    bins = 20_000
    index, x = torch.randint(bins, (200_000,), device=device), torch.rand(200_000, device=device)
    with forced("partition"):
        counting, summing, averaging = (
            workspace_bytes(call, device)
            for call in (
                lambda: t.bincount(index, bins),
                lambda: t.scatter(x, index, 0, bins),
                lambda: t.scatter(x, index, 0, bins, "mean"),
            )
        )
    assert min(counting, summing) > 4 * bins
    assert averaging < max(counting, summing) + 9 * bins


TOO_LARGE = {
    "scatter": lambda x, index, size: t.scatter(x, index, 0, size, "mean"),
    "tuple": lambda x, index, size: t.bincount((index, index), (size, size)),
    "inferred": lambda x, index, size: t.bincount(index + (size - 1)),
    "messages": lambda x, index, size: t.scatter(x, index, 0, size, src_index=index),
    "arg": lambda x, index, size: t.scatter_max(x, index, 0, size),
    "softmax": lambda x, index, size: t.scatter_softmax(x, index, 0, size),
    "variance": lambda x, index, size: t.scatter_var(x, index, 0, size),
    "plan": lambda x, index, size: t.plan(index, size),
    "offsets": lambda x, index, size: t.plan_from_offsets(index, size),
    "gather": lambda x, index, size: t.gather(x, 0, index[:1].expand(size)),
    "lanes": lambda x, index, size: t.atomic_add(x, (index[:1].expand(size), 0), 1),
    "tiles": lambda x, index, size: t.gather_tiles(x, (index, 0), (size, 2)),
}


@pytest.mark.parametrize("size", [2**50, 2**62, 2**63 - 1])
@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_size_that_no_memory_holds_is_refused_at_once(device, name, size):
    x, index = torch.ones(2, 4, device=device), torch.zeros(2, dtype=torch.int64, device=device)
    start = time.monotonic()
    with pytest.raises((ValueError, RuntimeError), match=r"(?i)allocate|overflow|2\^6[34]"):
        TOO_LARGE[name](x, index, size)
    assert time.monotonic() - start < 10
    assert t.scatter(x, index, 0, 1).tolist() == [[2] * 4]


def bytes_in_use(device):
    class Heap(ctypes.Structure):
        _fields_ = tuple((f"field{number}", ctypes.c_size_t) for number in range(10))

    gc.collect()
    measure = ctypes.CDLL(None).mallinfo2
    measure.restype = Heap
    heap = measure()
    mapped, allocated = heap.field4, heap.field7
    return mapped + allocated + (torch.cuda.memory_allocated() if device.type == "cuda" else 0)


def growth_in_100_000_calls(device):
    x, index, table = programs.inputs(device)
    target, values = table.detach().clone(), x.detach()

    def ten_calls():
        plan = t.plan(index, 6)
        messages = t.scatter(table, plan, src_index=index, weight=t.scatter_softmax(x, plan))
        torch.autograd.grad(t.gather(t.scatter(x, index, 0, 6), 0, index).sum(), x)
        t.scatter_reduce_(target, 0, index, values, "amax")
        t.atomic_add(target, (index, 0), 0)
        t.tile_atomic_max(target, (0, 0), t.scatter_max(values, plan)[0])
        with pytest.raises(IndexError):  # noqa: PT012
            t.bincount(index, 1)
            t.synchronize()
        return messages

    usage = []
    for rounds in 500, 10_000:
        for _ in range(rounds):
            ten_calls()
        usage.append(bytes_in_use(device))
    return usage[1] - usage[0]


@pytest.mark.backends("cpu", "cuda")
def test_100_000_calls_leave_nothing_behind(device):
    """In a new process: after a profile and a CUDA graph, CUPTI leaks on every launch."""
    code = f"import {__name__} as m; print(m.growth_in_100_000_calls(torch.device('{device}')))"
    assert int(run_python(code).stdout) < 100_000
