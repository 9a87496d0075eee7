"""An overridden op means what the stock one does."""

import pytest
import torch
import torch.nn.functional as F

import torch_tileops
from tests.stock.calls import CALLS, Operands, with_gradients
from tests.stock.comparing import assert_alike, outcomes, overridden, was_taken
from tests.support.reference import short_name

pytestmark = [
    pytest.mark.backends("cpu", "cuda", "wave32"),
    pytest.mark.newest,
    pytest.mark.filterwarnings(
        "ignore:.*(is in beta|Casting complex|reduce argument of torch.scatter)"
    ),
]
aten = torch.ops.aten


def op_of(name):
    return name.partition("-")[0]


@pytest.mark.parametrize("name", CALLS)
def test_random_calls(device, name):
    for seed in range(12):
        expected = with_gradients(CALLS[name], Operands(seed, device))
        with overridden():
            assert_alike(with_gradients(CALLS[name], Operands(seed, device)), expected)
        assert was_taken(op_of(name)), outcomes()


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float64, torch.int8, torch.complex64], ids=short_name
)
def test_other_types(device, dtype):
    for name, call in CALLS.items():
        try:
            expected = with_gradients(call, Operands(0, device, dtype))
        except (RuntimeError, NotImplementedError) as error:
            with overridden(), pytest.raises(type(error)):
                with_gradients(call, Operands(0, device, dtype))
            continue
        with overridden():
            found = with_gradients(CALLS[name], Operands(0, device, dtype))
        assert_alike(found, expected, 3e-2 if dtype == torch.bfloat16 else 1e-4)


@pytest.mark.backends("cpu", "cuda")
def test_large_calls_reach_our_kernels_by_themselves(device, two_threads):
    scale, taken = 2**13 if device.type == "cuda" else 2**7, set()
    for name, call in CALLS.items():
        if "amin" not in name and "True" not in name:
            expected = with_gradients(call, Operands(1, device, scale=scale))
            with torch_tileops.enable():
                assert_alike(with_gradients(call, Operands(1, device, scale=scale)), expected, 1e-3)
            taken |= {op for op, outcome in outcomes() if outcome == "torch_tileops"}
    assert taken >= {"scatter_add", "scatter_reduce", "index_add", "index_reduce", "index_put"}
    assert taken >= {"embedding backward", "embedding_bag backward", "segment_reduce", "bincount"}


@pytest.mark.parametrize("dim", [0, 1])
def test_the_cpu_leaves_a_gather_of_whole_rows_to_pytorch(dim):
    table = torch.rand(8, 8, 64)
    index = torch.randint(8, (1000, 1, 1)).expand(-1, 8, 64).movedim(0, dim)
    expected = table.gather(dim, index)
    with torch_tileops.enable():
        assert torch.equal(table.gather(dim, index), expected)
    assert was_taken("gather") == (dim == 1)


@pytest.mark.parametrize(
    "index_type", [torch.int8, torch.uint8, torch.int16, torch.uint16, torch.uint32], ids=short_name
)
def test_narrow_indices(device, index_type):
    for name, call in CALLS.items():
        is_mask = index_type == torch.uint8 and op_of(name) in ("index_put", "x[index]")
        if not is_mask:
            wide = Operands(2, device)
            wide.signed = wide.signed if index_type.is_signed else wide.line
            narrow = Operands(2, device, index_type=index_type)
            narrow.signed = wide.signed.to(index_type)
            torch.manual_seed(0)
            expected = with_gradients(call, wide)
            with torch_tileops.enable():
                torch.manual_seed(0)
                assert_alike(with_gradients(call, narrow), expected)


@pytest.mark.backends("cpu")
def test_a_narrow_index_is_not_widened(device):
    index = torch.randint(9, (5000,), dtype=torch.int8)
    x, src = torch.rand(9, requires_grad=True), torch.rand(5000, requires_grad=True)
    with torch_tileops.enable():
        maxima = x.scatter_reduce(0, index, src, "amax", include_self=False)
        means = x.index_reduce(0, index, src, "mean", include_self=False)
        (maxima[index] + means.gather(0, index) + F.embedding(index, x[:, None]).T).sum().backward()
    assert {outcome for _, outcome in outcomes()} == {"torch_tileops"}


def test_masks_stay_masks(device):
    x = torch.arange(4.0, device=device)
    for mask in torch.tensor([True, False, True, False]), torch.tensor([1, 0, 1, 0]).byte():
        with overridden(), pytest.warns() if mask.dtype == torch.uint8 else torch.no_grad():
            assert x[mask.to(device)].tolist() == [0, 2]
        assert outcomes() == {("x[index]", "PyTorch: its index is a mask")}


WRONG = {
    "a float index": lambda x, i: x.scatter_add(0, i.float(), x),
    "a long index": lambda x, i: x.scatter_add(0, i.repeat(2), x),
    "another type": lambda x, i: x.index_add(0, i, x.double()),
    "no such axis": lambda x, i: x.gather(1, i),
    "a short source": lambda x, i: x.index_add(0, i, x[1:]),
    "no such reduction": lambda x, i: x.scatter_reduce(0, i, x, "median"),
    "a sum in index_reduce": lambda x, i: x.index_reduce(0, i, x, "sum"),
    "an overlap": lambda x, i: x.index_add_(0, i, x),
    "an expanded target": lambda x, i: x[:1].expand(3).scatter_add_(0, i, x.clone()),
    "an out of another type": lambda x, i: torch.index_select(x, 0, i, out=i.new_empty(0)),
    "values that do not broadcast": lambda x, i: x.index_put((i,), x[:2], accumulate=True),
    "too many indices": lambda x, i: x[i, i],
    "a negative count": lambda x, i: (i - 1).bincount(),
    "a falling range": lambda x, i: x.histc(3, 1, 0),
    "lengths that fall short": lambda x, i: torch.segment_reduce(x, "sum", lengths=i[:2]),
}
OUT_OF_RANGE = {
    "scatter_add": lambda x, i: x.scatter_add_(0, i + 1, x.clone()),
    "negative": lambda x, i: x.index_add_(0, i - 1, x.clone()),
    "gather": lambda x, i: x.gather(0, i + 1),
    "index_select": lambda x, i: x.index_select(0, i - 1),
    "subscript": lambda x, i: x[i - 4],
    "index_put": lambda x, i: x.index_put_((i + 1,), x.clone(), accumulate=True),
}


@pytest.mark.parametrize("name", [*WRONG, *OUT_OF_RANGE])
def test_errors(backend, device, name):
    def call():
        x, index = torch.ones(3, device=device), torch.arange(3, device=device)
        (WRONG | OUT_OF_RANGE)[name](x, index)
        torch_tileops.synchronize()

    kind = IndexError
    if name in WRONG or backend == "cpu":
        with pytest.raises((RuntimeError, IndexError, ValueError)) as stock:
            call()
        kind = stock.type
    with overridden(), pytest.raises(kind):
        call()


@pytest.mark.backends("cuda")
def test_what_was_reproducible_stays_so(device):
    x = torch.randn(5000, 2, device=device, requires_grad=True)
    index, gradient = (
        torch.randint(5000, (2**21,), device=device),
        torch.randn(2**21, 2, device=device),
    )

    def step():
        look_ups = x[index], F.embedding(index, x)
        found = [torch.autograd.grad(rows, x, gradient)[0] for rows in look_ups]
        torch.use_deterministic_algorithms(True)
        found.append(x.detach().index_add(0, index, gradient))
        torch.use_deterministic_algorithms(False)
        return found

    with overridden():
        first = step()
        assert all(all(map(torch.equal, step(), first)) for _ in range(20))
    assert {outcome for _, outcome in outcomes()} == {"torch_tileops"}
