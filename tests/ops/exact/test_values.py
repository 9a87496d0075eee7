"""What exact=True means, for every type, form and operand."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import exact_reference
from tests.support.exact_reference import KINDS, assert_same_bits, hard_values
from tests.support.reference import FLOAT_TYPES, INDEX_TYPES, short_name
from tests.support.strategies import forced
from torch_tileops import histogram, plan, scatter, scatter_reduce, scatter_reduce_

pytestmark = [pytest.mark.sanitized, pytest.mark.without_simd]

FAMILIES = ["table", "global", "partition", "grouped"]
LARGEST = torch.finfo(torch.float64).max
SUMS = [
    (torch.float32, [1e30, 1, -1e30], 1),
    (torch.float32, [3e38, 3e38, -3e38], 3e38),
    (torch.float32, [3e38, 3e38], math.inf),
    (torch.float32, [1, 2**-24], 1),
    (torch.float32, [1, 2**-24, 2**-149], 1 + 2**-23),
    (torch.float32, [1 + 2**-23, 2**-24, -(2**-149)], 1 + 2**-23),
    (torch.float32, [2**-149, 1, 2**-149, -1], 2**-148),
    (torch.float32, [-0.0, -0.0], 0.0),
    (torch.float32, [math.inf, -3e38, -3e38], math.inf),
    (torch.float32, [math.inf, -math.inf], math.nan),
    (torch.bfloat16, [1, 2**-8, 2**-100], 1 + 2**-7),
    (torch.float16, [2048, 1, 2**-24], 2050),
    (torch.float16, [65504, 16, -(2**-24)], 65504),
    (torch.float16, [65504, 16], math.inf),
    (torch.float64, [LARGEST, LARGEST, -LARGEST], LARGEST),
    (torch.float64, [LARGEST, 2.0**970], math.inf),
    (torch.float64, [LARGEST, 2.0**970, -5e-324], LARGEST),
    (torch.float64, [1e300, 5e-324, 1, -1e300, -1], 5e-324),
]


@pytest.mark.parametrize("family", FAMILIES)
def test_known_sums(device, family):
    for dtype, terms, total in SUMS:
        for sign in 1, -1:
            src = torch.tensor(terms, dtype=dtype, device=device) * sign
            with forced(family):
                found = scatter(src, src.new_zeros(len(src)).char(), 0, 1, exact=True)
            assert_same_bits(found, torch.tensor([total * sign + 0.0], dtype=dtype))


def test_random_calls(device):
    @given(
        seed=st.integers(0, 2**31),
        dtype=st.sampled_from(FLOAT_TYPES),
        kind=st.sampled_from(KINDS),
        length=st.sampled_from([1, 3, 8, 40, 300]),
        row=st.sampled_from([(), (3,), (2, 4)]),
        index_form=st.sampled_from(["1-D", "plan", "per element"]),
        index_type=st.sampled_from(INDEX_TYPES),
        reduce=st.sampled_from(["sum", "mean"]),
        family=st.sampled_from([None, *FAMILIES]),
        is_transposed=st.booleans(),
    )
    def check(
        seed, dtype, kind, length, row, index_form, index_type, reduce, family, is_transposed
    ):
        torch.manual_seed(seed)
        src = hard_values(kind, (length, *row), dtype)
        index = torch.randint(4, src.shape if index_form == "per element" else (length,))
        values, narrow = src.to(device), index.to(index_type).to(device)
        if is_transposed:
            values = values.transpose(0, -1).contiguous().transpose(0, -1)
        taken = plan(narrow, 3, out_of_range="skip") if index_form == "plan" else narrow
        with forced(family):
            found = scatter(values, taken, 0, 3, reduce, out_of_range="skip", exact=True)
        assert_same_bits(found, exact_reference.scatter(src, index, 3, reduce))

    check()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("dtype", "wider"),
    [(torch.bfloat16, torch.float32), (torch.float32, torch.float64), (torch.int32, torch.float32)],
    ids=short_name,
)
def test_a_wider_result_is_rounded_once(device, dtype, wider, family):
    is_float = dtype.is_floating_point
    src = hard_values("any", (90, 4), dtype) if is_float else torch.randint(2**31, (90, 4)).int()
    index = torch.randint(9, (90,))
    with forced(family):
        found = scatter(src.to(device), index.to(device), 0, 9, dtype=wider, exact=True)
    assert_same_bits(found, exact_reference.scatter(src, index, 9, dtype=wider))


@pytest.mark.parametrize("family", FAMILIES)
def test_complex_planes_through_a_tuple(device, family):
    src = hard_values("any", (3, 10, 20, 2), torch.float32)
    rows, columns = torch.randint(2, (10, 1)), torch.randint(3, (20,))
    parts = rows.to(device), columns.to(device)
    with forced(family):
        found = scatter(torch.view_as_complex(src).to(device), parts, 1, (2, 3), exact=True)
    entries = src.flatten(1, 2).transpose(0, 1)
    expected = exact_reference.scatter(entries, (rows * 3 + columns).flatten(), 6)
    assert_same_bits(torch.view_as_real(found).flatten(1, 2).transpose(0, 1), expected)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("weight_axes", [(), (2, 1), (2, 8)], ids=["edge", "head", "channel"])
@pytest.mark.parametrize(
    ("dtype", "weight_type"),
    [
        (torch.float32, torch.float32),
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.float64),
        (torch.float64, torch.float64),
    ],
    ids=short_name,
)
def test_a_product_is_rounded_before_it_is_added(device, dtype, weight_type, weight_axes, reduce):
    src = hard_values("usual", (9, 2, 8), dtype)
    weight = hard_values("usual", (300, *weight_axes), weight_type)
    index, sources = torch.randint(7, (300,)) // 6, torch.randint(9, (300,))
    options = {"src_index": sources.to(device), "weight": weight.to(device), "exact": True}
    found = scatter(src.to(device), index.to(device), 0, 3, reduce, **options)
    messages = src[sources] * (weight if weight_axes else weight[:, None, None])
    assert_same_bits(found, exact_reference.scatter(messages, index, 3, reduce, dtype))


def test_a_number_and_a_weight_in_place(device):
    input, index = hard_values("usual", (5, 4), torch.float32), torch.randint(5, (200,))
    found = input.clone().to(device)
    scatter_reduce_(found, 0, index.to(device), 0.1, "sum", weight=-0.5, exact=True)
    messages = torch.full((200, 4), 0.1) * -0.5
    assert_same_bits(found, exact_reference.scatter_reduce(input, index, messages))


def test_histogram(device):
    values, weight = torch.rand(3000) * 1.25, hard_values("any", (3000,), torch.float32)
    found = histogram(values.to(device), 4, (0, 1), weight=weight.to(device), exact=True)
    assert_same_bits(found, exact_reference.scatter(weight, (values * 4).long(), 4))


@pytest.mark.backends("cpu", "cuda")
def test_a_histogram_of_many_millions_is_rounded_once(device):
    weight = torch.zeros(2**24 + 2, device=device)
    weight[0], weight[1], weight[-1] = 1e30, 1, -1e30
    found = histogram(weight.new_zeros(()).expand_as(weight), 1, (0, 1), weight=weight, exact=True)
    assert found.tolist() == [1]


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("family", ["table", "grouped"])
def test_subnormal_numbers_count_even_if_pytorch_flushes_them(device, family):
    src, index = torch.tensor([2.0**-149] * 3), torch.zeros(3).char()
    torch.set_flush_denormal(True)
    try:
        with forced(family):
            found = scatter(src, index, 0, 1, exact=True)
    finally:
        torch.set_flush_denormal(False)
    assert found.tolist() == [3 * 2.0**-149]


@pytest.mark.parametrize(
    ("dtype", "reduce"), [(torch.int64, "sum"), (torch.int64, "mean"), (torch.float32, "amax")]
)
def test_what_is_exact_anyway_ignores_it(device, dtype, reduce):
    src, index = torch.randint(2**62, (50,)).to(device, dtype), torch.randint(5, (50,)).to(device)
    expected = scatter(src, index, 0, 6, reduce)
    assert torch.equal(scatter(src, index, 0, 6, reduce, exact=True), expected)


@pytest.mark.backends("cpu", "cuda")
def test_refusals(device):
    src, index = torch.ones(3, device=device), torch.zeros(3, device=device).int()
    with pytest.raises(ValueError, match="exact=True is for sums and means, but reduce is 'prod'"):
        scatter(src, index, 0, 1, "prod", exact=True)
    with pytest.raises(ValueError, match="exact=True is for sums and means, but reduce is 'div'"):
        scatter_reduce(src, 0, index, src, "div", exact=True)
    with pytest.raises(TypeError, match="exact must be a bool"):
        scatter(src, index, 0, 1, exact=0)
