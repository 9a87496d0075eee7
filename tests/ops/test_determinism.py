"""deterministic=True gives the same bits on every run, gradients included."""

import pytest
import torch

import torch_tileops
from tests.support import reference
from tests.support.reference import assert_matches
from tests.support.strategies import forced, last_strategy
from torch_tileops import gather, scatter

# The shape of src, the bins, and the family to force.
CASES = {
    "few": ((300_000,), 16, None),
    "hundreds": ((300_000,), 300, "table"),
    "thousands": ((300_000,), 9000, "table"),
    "many": ((300_000,), 100_000, "partition"),
    "narrow_rows": ((100_000, 3), 5000, "vector"),
    "rows": ((20_000, 64), 500, None),
    "rows_in_tables": ((20_000, 64), 20, "table"),
    "short": ((7000, 40), 300, "owner"),
    "tiny": ((100, 2), 9, "global"),
}


def skewed(length, bins, device):
    return (torch.rand(length, device=device) ** 8 * bins).int()


def has_fixed_order(strategy):
    return strategy.endswith("private") or strategy.startswith(("grouped", "owner", "integer"))


def wild(shape, device):
    """Values whose sum shows any change of order."""
    return torch.randn(shape, device=device) * 1e4 ** torch.rand(shape, device=device)


def assert_repeats(device, step):
    """100 runs on a GPU, while another stream takes a changing share of it."""
    first = step()
    if device.type == "cuda":
        other = torch.cuda.Stream()
        # Memory of the main stream could be a workspace that `step` has freed, but still uses.
        with torch.cuda.stream(other):
            noise = torch.rand(2**24, device=device)
    for run in range(100 if device.type == "cuda" else 3):
        if device.type == "cuda":
            with torch.cuda.stream(other):
                for _ in range(run % 5 + 1):
                    noise[: 2**24 >> run % 3].sin_()
        assert all(map(torch.equal, step(), first))
    torch.get_device_module(device).synchronize()


def with_gradients(result, *inputs):
    return result, *torch.autograd.grad(result, inputs, result.detach().sin())


@pytest.mark.parametrize(("shape", "bins", "family"), CASES.values(), ids=CASES)
def test_only_strategies_with_a_fixed_order_are_taken(backend, device, shape, bins, family):
    src = torch.rand(shape[0] // 5, *shape[1:], device=device)
    index = skewed(len(src), bins, device)
    with forced(family):
        result = scatter(src, index, 0, bins, deterministic=True)
    assert has_fixed_order(last_strategy()) or backend == "cpu"
    assert_matches(result, reference.scatter(src, index, 0, bins))


def test_the_global_flag_reaches_the_backward_pass(backend, device, deterministic_mode):
    table = torch.rand(3000, device=device, requires_grad=True)
    index = skewed(90_000, 3000, device)
    seen = []
    table.register_hook(lambda _: seen.append(last_strategy()))
    with forced("global"):
        gather(table, 0, index).sum().backward()
        gather(table, 0, index, deterministic=False).sum().backward()
    assert backend == "cpu" or list(map(has_fixed_order, seen)) == [True, False]


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize(("shape", "bins", "family"), CASES.values(), ids=CASES)
def test_scatter_and_gather(device, shape, bins, family):
    src, index = wild(shape, device).requires_grad_(), skewed(shape[0], bins, device)

    def step():
        sums = scatter(src, index, 0, bins, deterministic=True)
        means = torch_tileops.scatter_reduce(sums, 0, index, src, "mean", deterministic=True)
        products = scatter(1 + src.tanh() / 1e3, index, 0, bins, "prod", deterministic=True)
        return with_gradients(gather(means + products, 0, index, deterministic=True), src)

    with forced(family):
        assert_repeats(device, step)


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("family", ["table", "global", "partition", "grouped"])
@pytest.mark.parametrize(("shape", "bins"), [case[:2] for case in CASES.values()], ids=CASES)
def test_an_exact_sum_has_the_cpus_bits_in_any_order(device, shape, bins, family):
    src, index = wild(shape, device), skewed(shape[0], bins, device)

    def step():
        order = torch.randperm(len(src), device=device)
        with forced(family):
            return (scatter(src[order], index[order], 0, bins, exact=True),)

    assert torch.equal(step()[0].cpu(), scatter(src.cpu(), index.cpu(), 0, bins, exact=True))
    assert_repeats(device, step)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "std"])
def test_statistics(device, name):
    op = getattr(torch_tileops, f"scatter_{name}")
    src, index = wild((50_000, 4), device).tanh().requires_grad_(), skewed(50_000, 900, device)
    assert_repeats(device, lambda: with_gradients(op(src, index, 0, 900, deterministic=True), src))


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("reduce", ["mean", "amax"])
def test_messages(device, reduce):
    src, weight = (wild(shape, device).requires_grad_() for shape in ((900, 16), (50_000,)))
    index, sources = (skewed(50_000, 900, device) for _ in range(2))
    options = {"src_index": sources, "weight": weight, "deterministic": True}
    assert_repeats(
        device, lambda: with_gradients(scatter(src, index, 0, 900, reduce, **options), src, weight)
    )


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("cells", [60, 100_000])
def test_atomics(device, cells):
    values, index = wild((200_000,), device), skewed(200_000, cells, device)
    tiles, corners = wild((2000, 24), device).requires_grad_(), skewed(2000, 50, device)

    def step():
        target = torch.zeros(cells, device=device)
        old = torch_tileops.atomic_add(target, index, values, deterministic=True)
        torch_tileops.tile_atomic_add(target, corners, tiles, step=5, deterministic=True)
        read = torch_tileops.gather_tiles(target, corners, 24, step=7, deterministic=True)
        return old, target, *with_gradients(read, tiles)

    assert_repeats(device, step)
