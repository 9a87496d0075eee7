"""torch_scatter's interface: its conventions, and none of its faults."""

from dataclasses import replace
from math import inf, nan

import pytest
import torch

from tests.compat.torch_scatter.cases import NAMES, assert_agree, cases, ours, plain, tensors
from tests.support.reference import INDEX_TYPES

pytestmark = pytest.mark.backends("cpu", "cuda")


def assert_holds(found, expected):
    torch.testing.assert_close(found, torch.tensor(expected).to(found), equal_nan=True)


@pytest.mark.parametrize("name", NAMES)
def test_it_equals_a_plain_reference_at_every_index_width(device, name):
    for number, case in enumerate(cases(name, device)):
        narrow = replace(case, index=case.index.to(INDEX_TYPES[number % len(INDEX_TYPES)]))
        assert_agree(case, narrow.run(getattr(ours, name)), case.run(plain(case)))


@pytest.mark.parametrize("name", NAMES)
def test_second_derivatives_reach_src_and_out(device, name):
    case = list(cases(name, device, [torch.float64]))[1 if name.endswith("csr") else 2]

    def function(src, *out):
        results = getattr(ours, name)(
            src, case.index, **case.options, **({"out": out[0].clone()} if out else {})
        )
        return (results[0] if isinstance(results, tuple) else results).square()

    inputs = [x.requires_grad_() for x in (case.src, case.out) if x is not None]
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize(
    ("name", "src", "index", "out", "expected"),
    [
        ("scatter_mul", [2.0, 3], [2, 2], None, [1, 1, 6]),
        ("scatter_mean", [-3, -4], [0, 0], None, [-4]),
        ("segment_mean_csr", [-3, -4], [0, 2], None, [-3]),
        ("scatter_mean", [1.0, 2], [0, 0], [5.0, 7], [4, 7]),
        ("scatter_sum", [1.0, 2], [1], None, [0, 3]),
        ("scatter_sum", [1.0, 2], 1, None, [0, 3]),
        ("scatter_sum", [[1.0, 2]], [1, 1], [[10.0, 20], [30, 40]], [[10, 23], [30, 40]]),
        ("scatter_mean", [-3, -4, 1], [0, 0, 1], [-1, 5, -7], [-4, 6, -7]),
        ("segment_sum_coo", [1.0, 2], [1, 1], [10.0, 20], [10, 23]),
        ("segment_sum_coo", [1.0, 2, 4], [1, 0, 1], None, [2, 5]),
        ("segment_sum_csr", [nan, 2, 4, nan], [1, 1, 3], [10.0, 20], [0, 6]),
        ("segment_sum_csr", [[1.0, 2, nan], [nan, 8, 9]], [[0, 2], [1, 2]], None, [[3], [8]]),
        ("gather_csr", [5.0, 6], [1, 2, 4], None, [0, 5, 6, 6]),
        ("gather_csr", [5.0, 6], [1, 2, 3], [9.0, 9, 9, 9], [9, 5, 6, 9]),
        ("gather_csr", [[5.0], [6]], [[0, 3], [1, 2]], None, [[5, 5, 5], [0, 6, 0]]),
        ("scatter_logsumexp", [-inf, -inf, 3], [0, 0, 2], None, [-inf, 0, 3]),
        ("scatter_logsumexp", [3.0, -inf], [0, 3], [-inf, -inf, 7, -inf], [3, 0, 7, -inf]),
        ("scatter_softmax", [-inf, -inf, 3], [0, 0, 2], None, [0, 0, 1]),
        ("scatter_std", [1, 3, 5, 7], [0, 0, 0, 2], None, [2, 0, 0]),
        ("scatter_std", [1, 3, 5], [0, 0, 0], [10.0], [3]),
        ("scatter_std", [1e20, 3e20, 5e20], [0, 0, 0], [0.0], [2e20]),
    ],
)
def test_known_values(device, name, src, index, out, expected):
    options = {} if out is None else {"out": torch.tensor(out, device=device)}
    result = getattr(ours, name)(*tensors(device, src, index), **options)
    assert_holds(result, expected)
    assert result is options.get("out", result)


@pytest.mark.parametrize(
    ("src", "out", "values", "arg"),
    [
        ([5.0, 5, 1], None, [5, 0, 1], [0, 3, 2]),
        ([-inf, -inf, nan], None, [-inf, 0, nan], [0, 3, 2]),
        ([5.0, 5, 1], [5.0, -2, 0], [5, -2, 1], [3, 3, 2]),
        ([1.0, nan, 1], [5.0, nan, nan], [nan, nan, nan], [1, 3, 3]),
    ],
)
@pytest.mark.parametrize(
    "spare", [0, 4]
)  # An `out` that is larger than `src` has a path of its own.
def test_winners(device, src, out, values, arg, spare):
    src, index = tensors(device, src, [0, 0, 2])
    for function, sign in (ours.scatter_max, 1), (ours.scatter_min, -1):
        start = None if out is None else sign * torch.tensor(out + [0] * spare, device=device)
        found = function(sign * src, index, out=start, dim_size=3 + spare)
        assert_holds(sign * found[0], values + [0] * spare)
        assert found[1].tolist() == arg + [3] * spare


@pytest.mark.parametrize(
    ("name", "src", "index", "options", "expected"),
    [
        ("scatter_mul", [0.0, 3, 5], [0, 0, 0], {}, [15, 0, 0]),
        ("scatter", [5.0, 5, 1], [0, 0, 0], {"reduce": "max"}, [1, 0, 0]),
        ("segment_csr", [1.0, 1, 5], [0, 3], {"reduce": "min"}, [1, 0, 0]),
        ("segment_mean_csr", [nan, 1, 5, nan], [1, 3], {}, [0, 0.5, 0.5, 0]),
        ("scatter_std", [2.0, 2], [0, 0], {}, [0, 0]),
        ("scatter_std", [2.0, 2], [0, 0], {"out": [0.0]}, [0, 0]),
        ("scatter_logsumexp", [-inf, 2], [0, 2], {"out": [-inf] * 3}, [0, 1]),
    ],
)
def test_known_gradients(device, name, src, index, options, expected):
    src, index = tensors(device, src, index)
    if "out" in options:
        options = {"out": torch.tensor(options["out"], device=device)}
    getattr(ours, name)(src.requires_grad_(), index, **options).sum().backward()
    assert_holds(src.grad, expected)


@pytest.mark.parametrize(
    ("dtype", "value", "count"), [(torch.int8, 100, 300), (torch.float16, 3, 70_000)]
)
def test_a_mean_outgrows_the_type_of_its_values(device, dtype, value, count):
    src = torch.full((count,), value, dtype=dtype, device=device)
    index = torch.zeros(count, dtype=torch.int8, device=device)
    assert_holds(ours.scatter_mean(src, index), [value])
    assert_holds(ours.scatter_mean(src, index, out=src.new_zeros(1)), [value])
    assert_holds(ours.segment_mean_csr(src, *tensors(device, [0, count])), [value])


def test_a_mean_of_timestamps_does_not_wrap(device):
    start = 1_700_000_000_000_000_000
    src, index, indptr = tensors(device, [start + n for n in range(6)], [0] * 6, [0, 6])
    assert ours.scatter_mean(src, index).item() == start + 2
    assert ours.scatter_mean(src, index, out=src[:1].clone()).item() == (7 * start + 15) // 6
    assert ours.segment_mean_csr(-src, indptr).item() == -start - 2


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("batch", [(), (2,), (0,)])
def test_no_entries(device, name, batch):
    src = torch.zeros(*batch, 0, 3, device=device, requires_grad=True)
    index = torch.zeros(*batch, 0, dtype=torch.int32, device=device)
    options = {"dim": len(batch)} if name.startswith("scatter") else {}
    result = getattr(ours, name)(src, index, **options)
    values = result[0] if isinstance(result, tuple) else result
    assert values.shape == torch.autograd.grad(values.sum(), src)[0].shape == src.shape


def test_the_product_of_no_entries_is_one(device):
    src = torch.zeros(0, device=device)
    assert_holds(ours.scatter_mul(src, src.long(), dim_size=2), [1, 1])


def test_a_size_may_be_a_tensor(device):
    src, index = tensors(device, [1.0, 2], [1, 1])
    assert_holds(ours.scatter_add(src, index, dim_size=index.max() + 2), [0, 3, 0])


def test_a_strided_out_is_written_in_place(device):
    src, index, whole = tensors(device, [1.0, 2], [1, 1], [0.0, 9, 0, 9])
    ours.scatter_sum(src, index, out=whole[::2])
    ours.scatter_min(src, index, out=whole[1::2])
    assert_holds(whole, [0, 9, 3, 1])


@pytest.mark.parametrize("shape", [(7,), (7, 1), (7, 4)])
def test_the_gradient_keeps_the_callers_index_and_no_copy(device, shape):
    index, saved = torch.zeros(shape, dtype=torch.int8, device=device), []
    src = torch.ones(7, 4, 3, device=device, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda x: x):
        ours.scatter_mean(src, index, 0, dim_size=2)
    assert [x.data_ptr() for x in saved] == [index.data_ptr()]


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("name", NAMES)
def test_given_a_size_no_value_is_read(device, name):
    """Tensors on "meta" have none, so whatever would wait for a GPU fails here."""
    for case in list(cases(name, device, [torch.float32]))[-6:]:
        infers = name == "gather_csr" or not (name == "gather_coo" or name.endswith("csr"))
        if not infers or case.out is not None or "dim_size" in case.options:
            out = None if case.out is None else case.out.to("meta")
            empty = replace(case, src=case.src.to("meta"), index=case.index.to("meta"), out=out)
            found, expected = (c.run(getattr(ours, name))["values"] for c in (empty, case))
            assert found.shape == expected.shape


@pytest.mark.parametrize(
    ("index_shape", "dim", "spread"),
    [((3,), -2, (None, ..., None)), ((2,), 0, (..., None, None)), ((2, 3), 2, (..., None))],
)
def test_broadcast(device, index_shape, dim, spread):
    index, other = torch.randint(9, index_shape, device=device), torch.empty(2, 3, 4)
    found = ours.utils.broadcast(index, other, dim)
    assert torch.equal(found, index[spread].expand(2, 3, 4))
    assert found.data_ptr() == index.data_ptr()
