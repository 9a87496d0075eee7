"""What programs do around torch_scatter's functions: edits in place, autocast, a huge `out`."""

import timeit

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import torch_tileops
from tests.compat.torch_scatter.cases import BINS, NAMES, assert_agree, cases, ours, plain

pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.mark.parametrize("how", ["eager", "inductor"])
def test_an_edited_softmax_has_the_right_gradient(device, how):
    softmax = ours.scatter_softmax if how == "eager" else torch.compile(ours.scatter_softmax)
    x = torch.tensor([0.0, 0, 1], device=device, requires_grad=True)
    shares = softmax(x, torch.tensor([0, 0, 1], device=device), dim_size=2)
    shares *= torch.tensor([1, 0, 1], device=device)
    shares.sum().backward()
    assert x.grad.tolist() == [0.25, -0.25, 0]


@pytest.mark.parametrize("name", NAMES)
def test_results_and_src_may_be_edited_in_place(device, name):
    def edited(function, edits_src):
        def call(src, index, **options):
            src = src.clone()
            results = function(src, index, **options)
            if edits_src:
                src.zero_()
            return tuple(x.mul_(2) for x in tree_leaves(results))

        return call

    for case in list(cases(name, device, [torch.float64]))[::4]:
        keeps_src = case.kind == "mul"  # in torch_scatter too
        found = case.run(edited(getattr(ours, name), not keeps_src))
        expected = case.run(plain(case))
        assert_agree(case, found, tree_map(lambda x: 2 * x, expected))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_autocast_changes_no_type(device, name, dtype):
    function = getattr(ours, name)
    for case in list(cases(name, device, [dtype]))[:3]:
        with torch.autocast(device.type, torch.bfloat16):
            found = case.run(function)
        assert found["values"].dtype == dtype
        assert_agree(case, found, case.run(function), atol=0.05, rtol=0.02)


@pytest.mark.usefixtures("fresh_compiler")
def test_compiled_autograd(device):
    names = ["scatter_add", "scatter_mul", "scatter_max", "scatter_softmax", "scatter_logsumexp"]
    names += ["scatter_std", "segment_mean_csr", "gather_coo"]
    chosen = [list(cases(name, device, [torch.float64]))[n % 3] for n, name in enumerate(names)]

    def gradients(functions):
        sources = [case.src.clone().requires_grad_() for case in chosen]
        loss = 0
        for case, src, function in zip(chosen, sources, functions, strict=True):
            out = {} if case.out is None else {"out": case.out.clone()}
            loss += tree_leaves(function(src, case.index, **case.options, **out))[0].square().sum()
        return torch.autograd.grad(loss, sources)

    expected = gradients(map(plain, chosen))
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        torch.testing.assert_close(gradients(getattr(ours, case.name) for case in chosen), expected)


@pytest.mark.parametrize("name", ["scatter", "scatter_max", "segment_min_coo"])
def test_an_out_that_is_larger_than_src(device, name):
    def first_bins(src, index, out, **options):
        results = getattr(ours, name)(src, index, out=torch.cat([out] * 3, case.dim), **options)
        values, *arg = (x.narrow(case.dim, 0, BINS) for x in tree_leaves(results))
        return out.copy_(values), *arg

    for case in cases(name, device):
        if case.out is not None and case.kind in ("min", "max"):
            assert_agree(case, case.run(first_bins), case.run(plain(case)))


def test_the_gradient_reaches_a_large_out_where_it_wins(device):
    src = torch.tensor([5.0, 5, 1], device=device, requires_grad=True)
    out = torch.ones(4, device=device, requires_grad=True)
    values, _ = ours.scatter_max(src, torch.tensor([0, 0, 2], device=device), out=out.clone())
    values.sum().backward()
    assert (src.grad.tolist(), out.grad.tolist()) == ([1, 0, 0], [0, 1, 1, 1])


class Passes(TorchDispatchMode):
    """The operators that fill or read a tensor of `size` elements, not just at an index."""

    INDEXED = ("torch_tileops::scatter_reduce_", "torch_tileops::gather", "aten::empty_like")

    def __init__(self, size):
        super().__init__()
        self.size, self.names = size, []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        sizes = [x.numel() for x in tree_leaves([args, result]) if torch.is_tensor(x)]
        if max(sizes) >= self.size and not func.is_view and func.name() not in self.INDEXED:
            self.names.append(func.name())
        return result


@pytest.mark.parametrize(
    ("name", "options", "passes"),
    [
        *(("scatter", {"reduce": reduce}, 0) for reduce in ("sum", "mul", "min", "max")),
        *(("segment_coo", {"reduce": reduce}, 0) for reduce in ("sum", "min", "max")),
        ("scatter_max", {}, 1),  # to fill `arg`
        ("segment_min_coo", {}, 1),
    ],
)
def test_no_pass_over_out_but_torch_scatters(device, name, options, passes):
    src, index = torch.randn(8, device=device), torch.arange(8, device=device) // 2
    out = torch.zeros(1000, device=device)
    with Passes(1000) as made:
        getattr(ours, name)(src, index, out=out, **options)
    assert len(made.names) == passes, made.names


@pytest.mark.backends("cpu")
def test_gather_csr_writes_only_its_segments(device):
    out = torch.zeros(1000)
    with Passes(10) as made:
        ours.gather_csr(torch.tensor([5.0, 6]), torch.tensor([500, 501, 503]), out)
    assert not made.names
    assert (out[500:503].tolist(), out.sum()) == ([5, 6, 6], 17)


@pytest.mark.parametrize("reduce", ["sum", "mul", "max"])
def test_a_few_entries_into_a_huge_out_cost_less_than_a_pass(device, reduce):
    def seconds(work):
        if device.type == "cpu":
            return min(timeit.repeat(work, number=1, repeat=20))
        return min(seconds_in_kernels(work) for _ in range(3))

    def seconds_in_kernels(work):
        """A clock would also count the turns of other processes on the GPU."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            work()
            torch_tileops.synchronize(device)
        return sum(event.device_time for event in profile.events()) / 1e6

    out = torch.ones(2**29 if device.type == "cuda" else 2**25, device=device)
    src, index = torch.ones(8, device=device), torch.arange(8, device=device) * (len(out) // 8)
    call = seconds(lambda: ours.scatter(src, index, out=out, reduce=reduce))
    assert 0 < call < seconds(out.neg_) / 3
