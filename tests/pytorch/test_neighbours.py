"""A call leaves the rest of the process alone: its streams, contexts, captures and allocator."""

import threading

import pytest
import torch

import torch_tileops
from tests.support.processes import run, run_python
from tests.support.strategies import FAMILIES, forced

pytestmark = pytest.mark.backends("cuda")

# Defines work(), which runs every strategy and tells whether all were right.
EVERY_STRATEGY = """
from tests.support.strategies import FAMILIES, forced
def inputs():
    index = torch.randint(50_000, (2**20,), device='cuda')
    return torch.ones(2**20, 4, device='cuda'), index, index.bincount(minlength=50_000)
def work(src, index, counts):
    is_right = []
    for family in FAMILIES:
        with forced(family):
            for x in src, src[:, :1]:
                is_right.append((torch_tileops.scatter(x, index, 0, 50_000).T == counts).all())
    return torch.stack(is_right).all()
"""


@pytest.mark.parametrize("family", FAMILIES)
def test_no_call_waits_for_another_stream(device, family):
    index = torch.randint(2**20, (2**22,), device=device)
    src, other = torch.ones(2**22, 2, device=device), torch.cuda.Stream()

    def work():
        with forced(family):
            torch_tileops.scatter(src, index, 0, 2**20)
            assert torch_tileops.scatter(src[:, 0], index, 0, 2**20).sum().item() == 2**22
            torch_tileops.plan(index, 2**20).check()
            with pytest.raises(IndexError):
                torch_tileops.scatter(src, index, 0, 9).sum().item()

    work()  # Loading a kernel may wait.
    with torch.cuda.stream(other):
        torch.cuda._sleep(2_000_000_000)
    work()
    assert not other.query()


def test_a_green_context(device):
    done = run_python(
        f"{EVERY_STRATEGY}\n"
        "given = inputs()\n"
        "context = torch.cuda.green_contexts.GreenContext.create(16, 0)\n"
        "context.set_context()\n"
        "print(work(*given).item())\n"
        "graph = torch.cuda.CUDAGraph()\n"
        "with torch.cuda.graph(graph, stream=context.Stream()):\n"
        "    result = work(*given)\n"
        "graph.replay()\n"
        "print(result.item())\n"
        "torch_tileops.bincount(given[1], 3)\n"
        "try:\n"
        "    torch_tileops.synchronize()\n"
        "except IndexError:\n"
        "    torch_tileops.synchronize()\n"
        "    print('raised')\n"
        "context.pop_context()"
    )
    assert done.stdout.split() == ["True", "True", "raised"]


def test_a_green_context_gets_tables_for_its_own_processors(device):
    done = run_python(
        "from benchmarks.timing import workspace_bytes\n"
        "index = torch.randint(1000, (2**24,), dtype=torch.int16, device='cuda')\n"
        "count = lambda: torch_tileops.bincount(index, 1000)\n"
        "print(workspace_bytes(count, index.device))\n"
        "context = torch.cuda.green_contexts.GreenContext.create(16, 0)\n"
        "context.set_context()\n"
        "print(workspace_bytes(count, index.device))\n"
        "context.pop_context()"
    )
    usual, green = map(int, done.stdout.split())
    processors = torch.cuda.get_device_properties(device).multi_processor_count
    assert green / usual == pytest.approx(16 / processors, rel=0.1)


@pytest.mark.parametrize("collect", [torch.Tensor.cpu, lambda _: torch_tileops.synchronize()])
def test_collecting_an_error_leaves_another_threads_capture_alone(device, collect):
    index, total = torch.tensor([0, 9], device=device), torch.zeros(3, device=device)
    graph, has_begun, may_end = torch.cuda.CUDAGraph(), threading.Event(), threading.Event()
    total.add_(torch_tileops.bincount(index[:1], 3)).cpu()

    def capture():
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            has_begun.set()
            may_end.wait()
            total.add_(torch_tileops.bincount(index[:1], 3))

    thread = threading.Thread(target=capture)
    thread.start()
    try:
        has_begun.wait()
        result = torch_tileops.bincount(index, 3)
        with pytest.raises(IndexError, match="index 9"):
            collect(result)
    finally:
        may_end.set()
        thread.join()
    graph.replay()
    assert total.tolist() == [2, 0, 0]


@pytest.mark.parametrize(("size", "status"), [(3, 1), (10, 0)])
def test_the_process_ends_beside_a_kernel_that_never_does(device, size, status):
    done = run_python(
        "index = torch.tensor([0, 9], device='cuda')\n"
        # CUDA loads a kernel at its first launch, and waits for the device to do so.
        f"torch_tileops.bincount(index % 3, {size}).cpu()\n"
        "with torch.cuda.stream(torch.cuda.Stream()):\n"
        "    torch.cuda._sleep(10**15)\n"
        f"torch_tileops.bincount(index, {size})",
        check=False,
        timeout=90,
    )
    assert done.returncode == status, done.stderr


def test_no_context_is_made(device):
    done = run_python(
        "torch_tileops.bincount(torch.tensor([0, 1]), 2)\n"
        "torch_tileops.synchronize()\n"
        "torch_tileops.synchronize('cuda:0')\n"
        "print(torch._C._cuda_hasPrimaryContext(0))"
    )
    assert done.stdout == "False\n"


def test_a_pluggable_allocator(device, tmp_path):
    (tmp_path / "plain.cu").write_text(
        '#include <cuda_runtime.h>\nextern "C" {\n'
        "void* take(size_t bytes, int, void*) { void* p; cudaMalloc(&p, bytes); return p; }\n"
        "void give(void* p, size_t, int, void*) { cudaFree(p); }\n}\n"
    )
    library = tmp_path / "plain.so"
    run("nvcc", "-shared", "-Xcompiler=-fPIC", tmp_path / "plain.cu", "-o", library)
    script = (
        f"allocator = torch.cuda.memory.CUDAPluggableAllocator('{library}', 'take', 'give')\n"
        "torch.cuda.memory.change_current_allocator(allocator)\n"
        f"{EVERY_STRATEGY}\nprint(work(*inputs()).item())"
    )
    assert run_python(script).stdout == "True\n"


def test_the_stream_ordered_allocator(device):
    script = f"{EVERY_STRATEGY}\nprint(work(*inputs()).item())"
    assert run_python(script, PYTORCH_ALLOC_CONF="backend:cudaMallocAsync").stdout == "True\n"
