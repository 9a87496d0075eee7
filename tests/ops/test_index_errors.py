"""A bad index is reported at once on the CPU, and later on a GPU, which stays usable."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.support.processes import run_python
from torch_tileops import bincount, gather, scatter, scatter_reduce, scatter_reduce_, synchronize

pytestmark = pytest.mark.sanitized

deferring = pytest.mark.backends("cuda", "wave32", "wave64")

OPS = {
    "scatter": lambda index, src, bins: scatter(src, index, 0, len(bins)),
    "mean": lambda index, src, bins: scatter(src, index, 0, len(bins), "mean"),
    "scatter_reduce": lambda index, src, bins: scatter_reduce(bins, 0, index, src, "amax"),
    "scatter_reduce_": lambda index, src, bins: scatter_reduce_(bins, 0, index, src, "sum"),
    "gather": lambda index, src, bins: gather(bins, 0, index),
    "bincount": lambda index, src, bins: bincount(index, len(bins)),
}


def raises_by_synchronize(message, op, *arguments):
    def call():
        op(*arguments)
        synchronize()

    with pytest.raises(IndexError, match=message):
        call()


def wait(device):
    if device.type == "cuda":
        torch.cuda.synchronize()


def call_with_bad_index(device, value=9):
    src = torch.ones(2, device=device)
    return scatter(src, torch.tensor([0, value], device=device), 0, 3)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(3, torch.uint8), (-1, torch.int8), (2**32 - 1, torch.uint32), (-(2**63), torch.int64)],
)
@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_names_value_position_and_size_once(device, op, value, dtype):
    index = torch.tensor([0, 2, value, 1], dtype=dtype, device=device)
    src, bins = torch.ones(4, device=device), torch.zeros(3, device=device)
    message = f"index {value} at position 2 is out of range for size 3"
    raises_by_synchronize(message, op, index, src, bins)
    synchronize()
    assert bincount(index[:2], 3).tolist() == [1, 0, 1]


@pytest.mark.parametrize(("width", "size"), [(0, 3), (2, 0)])
@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_is_reported_though_nothing_is_written(device, op, width, size):
    src, bins = torch.ones(1, width, device=device), torch.zeros(size, width, device=device)
    raises_by_synchronize("index 5 at", op, torch.tensor([5], device=device), src, bins)


def test_each_part_of_a_tuple_is_checked_against_its_own_size(device):
    index = torch.tensor([0, 0], device=device), torch.tensor([1, 2], device=device)
    raises_by_synchronize(r"index 2 at position 1 of index\[1\] .* size 2", bincount, index, (5, 2))


def test_the_position_is_row_major_whatever_the_strides(device):
    index = torch.zeros(4, 3, dtype=torch.int8, device=device).T
    index[1, 2] = 7
    src = torch.ones(3, 4, 5, device=device)
    raises_by_synchronize("index 7 at position 6 ", scatter, src, index, 1, 2)


@pytest.mark.backends("cpu")
def test_the_cpu_names_the_first_and_leaves_the_target_alone(device):
    index = torch.zeros(300, 300, dtype=torch.int16).T
    index[7, 299], index[8, 0] = 8, 9
    target = torch.zeros(3, 300)
    with pytest.raises(IndexError, match=f"index 8 at position {7 * 300 + 299} "):
        scatter_reduce_(target, 0, index, torch.ones(300, 300), "sum")
    assert not target.any()
    assert target._version == 0


@deferring
def test_a_gpu_leaves_the_element_out(device):
    result = call_with_bad_index(device)
    with pytest.raises(IndexError, match="index 9"):
        synchronize()
    assert result.tolist() == [1, 0, 0]


@deferring
def test_a_later_call_raises_it_before_doing_any_work(device):
    target, one = torch.zeros(3, device=device), torch.ones(1, device=device)
    call_with_bad_index(device)
    wait(device)
    with pytest.raises(IndexError, match=r"index 9 .* earlier call"):
        scatter_reduce_(target, 0, one.long(), one, "sum")
    assert not target.any()


@deferring
def test_a_backward_pass_does_not_raise_it(device):
    src = torch.ones(2, device=device, requires_grad=True)
    result = scatter(src, torch.tensor([0, 9], device=device), 0, 3)
    wait(device)
    result.sum().backward()
    with pytest.raises(IndexError, match="index 9"):
        synchronize()
    assert src.grad.tolist() == [1, 0]


@deferring
def test_sync_mode_checks_first(device, monkeypatch):
    monkeypatch.setenv("TORCH_TILEOPS_SYNC", "1")
    target, index = torch.zeros(3, device=device), torch.tensor([0, 9], device=device)
    with pytest.raises(IndexError, match=r"index 9 at position 1 is out of range for size 3$"):
        scatter_reduce_(target, 0, index, torch.ones(2, device=device), "sum")
    assert not target.any()


@pytest.mark.backends("cuda")
def test_the_device_keeps_its_first_error(device):
    src, first, second = (torch.tensor([value], device=device) for value in (1.0, 8, 9))
    scatter(src, first, 0, 10)  # loads the kernels, which may wait
    torch.cuda._sleep(200_000_000)
    scatter(src, first, 0, 3)
    scatter(src, second, 0, 3)
    with pytest.raises(IndexError, match="index 8"):
        synchronize(device)


SCALAR_READS = {
    "item": lambda result: result.sum().item(),
    "bool": lambda result: bool(result.any()),
    "element": lambda result: float(result[0]),
    "nonzero": lambda result: len(result.nonzero()),
    "mask": lambda result: len(result[result > 0]),
    "masked_select": lambda result: len(result.masked_select(result > 0)),
    "unique": lambda result: len(result.unique()),
}
# An emulated GPU's tensors lie on the CPU, so these copy nothing there.
COPYING_READS = {
    "cpu": torch.Tensor.cpu,
    "to": lambda result: result.to("cpu", torch.float64),
    "copy_": lambda result: torch.empty(3).copy_(result),
    "tolist": torch.Tensor.tolist,
    "print": str,
    "numpy": lambda result: result.numpy(force=True),
    "equal": lambda result: torch.equal(result, result + 1),
    "save": lambda result: torch.save(result, io.BytesIO()),
    "pickle": pickle.dumps,
}


def assert_raises_once(device, read):
    result = call_with_bad_index(device)
    with pytest.raises(IndexError, match="index 9"):
        read(result)
    read(result)
    assert call_with_bad_index(device, value=2).tolist() == [1, 0, 1]


@deferring
@pytest.mark.parametrize("read", SCALAR_READS.values(), ids=SCALAR_READS)
def test_reading_a_number_raises_it(device, read):
    assert_raises_once(device, read)


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("read", COPYING_READS.values(), ids=COPYING_READS)
def test_a_copy_to_the_host_raises_it(device, read):
    assert_raises_once(device, read)


@pytest.mark.backends("cuda")
def test_other_copies_are_no_reads(device):
    result = call_with_bad_index(device)
    wait(device)
    result.clone().copy_(torch.ones(3)).to("cpu", non_blocking=True)
    assert torch.ones(1).item() == 1
    with pytest.raises(IndexError, match="index 9"):
        synchronize()


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("mode", ["graph", "graph in another thread", None, "reduce-overhead"])
def test_a_replay_raises_it_at_the_next_read(device, fresh_compiler, mode):
    src, index = torch.ones(2, device=device), torch.zeros(2, dtype=torch.int32, device=device)

    def step(index):
        return scatter(src, index, 0, 3).sum()

    if "graph" in str(mode):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            loss = step(index)

        def run(index):
            graph.replay()
            return loss
    else:
        run = torch.compile(step, mode=mode, fullgraph=True)

    def loop():
        for _ in range(4):
            assert run(index.fill_(1)).item() == 2
            with pytest.raises(IndexError, match="index 7"):
                run(index.fill_(7)).item()

    with ThreadPoolExecutor(1) as other:
        other.submit(loop).result() if "thread" in str(mode) else loop()


@deferring
def test_the_thread_that_made_it_gets_it(device):
    def call_and_read():
        total = call_with_bad_index(device, value=2).sum().item()
        synchronize()
        return total

    with ThreadPoolExecutor(1) as other:
        call_with_bad_index(device)
        wait(device)
        assert other.submit(call_and_read).result() == 2
        other.submit(call_with_bad_index, device, 8).result()
        with pytest.raises(IndexError, match="index 9"):
            synchronize()
        assert call_and_read() == 2
        with pytest.raises(IndexError, match="index 8"):
            other.submit(synchronize).result()


@deferring
def test_that_of_a_thread_which_has_ended_goes_to_any_reader(device):
    for _ in range(80):  # until mailboxes are used again
        with ThreadPoolExecutor(1) as other:
            result = other.submit(call_with_bad_index, device).result()
        with pytest.raises(IndexError, match="index 9"):
            result.sum().item()


@deferring
def test_that_of_a_backward_pass_goes_to_its_forward_thread(device):
    x = torch.ones(1, device=device, requires_grad=True)
    call_with_bad_index(device, value=2)
    doubled = x * 2
    doubled.register_hook(lambda _: call_with_bad_index(device)[:1])
    doubled.sum().backward()
    with ThreadPoolExecutor(1) as other:
        other.submit(synchronize).result()
    with pytest.raises(IndexError, match="index 9"):
        x.grad.item()


@pytest.mark.backends("cuda", "wave32")
def test_an_uncollected_error_fails_the_process(backend, device):
    done = run_python(
        f"from tests.support.emulation import MACHINES, load\nif '{backend}' in MACHINES:\n"
        f"    load('{backend}').plug_in(*MACHINES['{backend}'])\n"
        f"index = torch.tensor([0, 9], device='{device}')\n"
        "torch_tileops.bincount(index, 10)\n"
        "index.is_cuda and torch.cuda._sleep(10**9)\n"
        "torch_tileops.bincount(index, 3)\n"
        "print('the end')",
        check=False,
    )
    assert "uncollected IndexError on GPU 0: index 9 at position 1" in done.stderr
    assert (done.returncode, done.stdout) == (1, "the end\n")
