"""scatter and bincount, against the reference."""

import pytest
import torch

from tests.support import forms, reference
from tests.support.reference import assert_matches, random_index, random_values, short_name
from torch_tileops import bincount, scatter

pytestmark = pytest.mark.without_simd

TYPED_REDUCTIONS = [
    (reduce, dtype)
    for reduce in reference.REDUCTIONS
    for dtype in reference.VALUE_TYPES
    if reference.takes(reduce, dtype)
]


@pytest.mark.parametrize("shape", [(40,), (701,), (300, 3)], ids=str)
@pytest.mark.parametrize(("reduce", "dtype"), TYPED_REDUCTIONS, ids=short_name)
def test_every_type_and_reduction(device, reduce, dtype, shape):
    src = random_values(shape, dtype, device, reduce)
    index = random_index(shape[:1], 0, 20, torch.int8, device)
    assert_matches(scatter(src, index, 0, 23, reduce), reference.scatter(src, index, 0, 23, reduce))


@pytest.mark.parametrize("shape", [(50,), (3001,), (700, 2)], ids=str)
@pytest.mark.parametrize("index_type", reference.INDEX_TYPES, ids=short_name)
def test_every_index_type_up_to_its_limits(device, index_type, shape):
    info = torch.iinfo(index_type)
    index = random_index(shape[:1], -300, 600, index_type, "cpu").long()
    index[:3] = torch.tensor([info.min, info.max, min(2**32 + 1, info.max)])
    index = index.to(index_type).to(device)
    src = random_values(shape, torch.float32, device)
    result = scatter(src, index, 0, 300, out_of_range="skip")
    assert_matches(result, reference.scatter(src, index, 0, 300))
    assert_matches(bincount(index, 300, out_of_range="skip"), reference.bincount(index, 300))


@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
@pytest.mark.parametrize("form", forms.SCATTER.values(), ids=forms.SCATTER)
def test_every_index_form(device, form, reduce):
    src = random_values(form.src, torch.float32, device, reduce)
    index = form.make_index(device, with_bad=True)
    result = scatter(src, index, form.dim, form.bins, reduce, fill_value=7, out_of_range="skip")
    assert result.shape == form.target
    assert_matches(result, reference.scatter(src, index, form.dim, form.bins, reduce, 7))


@pytest.mark.parametrize("length", [30, 900])
@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
@pytest.mark.parametrize(
    ("src_type", "dtype"),
    [
        (torch.bfloat16, torch.float32),
        (torch.float16, torch.float64),
        (torch.float32, torch.float64),
        (torch.int8, torch.int64),
        (torch.uint8, torch.int16),
        (torch.int32, torch.int64),
        (torch.uint8, torch.float32),
        (torch.int64, torch.float32),
    ],
    ids=short_name,
)
def test_wider_result(device, src_type, dtype, reduce, length):
    src = random_values((length,), src_type, device, reduce)
    if reduce == "prod" and dtype.is_floating_point and not src_type.is_floating_point:
        src = (src % 16 == 1).to(src_type) + 1
    index = random_index((length,), 0, 9, torch.uint8, device)
    result = scatter(src, index, 0, 10, reduce, dtype=dtype)
    assert_matches(result, reference.scatter(src, index, 0, 10, reduce, dtype=dtype))


def test_bool_is_counted_in_a_wider_type(device):
    src = torch.tensor([True, True, False, True], device=device)
    index = torch.tensor([0, 0, 0, 1], device=device)
    assert scatter(src, index, dtype=torch.int32).tolist() == [2, 1]
    assert scatter(src, index, reduce="mean", dtype=torch.float64).tolist() == [2 / 3, 1]


@pytest.mark.parametrize(
    ("dtype", "fill_value"),
    [
        (torch.float32, float("nan")),
        (torch.float16, -float("inf")),
        (torch.int64, -(2**63)),
        (torch.int64, 2**63 - 1),
        (torch.uint8, 255.0),
        (torch.float64, 2**70),
        (torch.bool, True),
        (torch.complex64, 1 - 2j),
    ],
    ids=short_name,
)
def test_fill_value_reaches_only_empty_bins(device, dtype, fill_value):
    src = torch.zeros(2, dtype=dtype, device=device)
    result = scatter(src, torch.tensor([0, 2], device=device), 0, 3, fill_value=fill_value)
    assert_matches(result, torch.tensor([0, fill_value, 0], dtype=dtype), exact=True)


@pytest.mark.parametrize("dtype", reference.INTEGER_TYPES, ids=short_name)
def test_the_ends_of_an_integer_type_are_not_taken_for_empty(device, dtype):
    info = torch.iinfo(dtype)
    src = torch.tensor([info.min, info.max], dtype=dtype, device=device)
    index = torch.tensor([0, 2], device=device)
    for reduce in ("amax", "amin"):
        assert scatter(src, index, 0, 3, reduce).tolist() == [info.min, 0, info.max]
        assert scatter(src, index, 0, 3, reduce, fill_value=5).tolist() == [info.min, 5, info.max]


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize("reduce", ["amax", "amin"])
@pytest.mark.parametrize("dtype", reference.FLOAT_TYPES, ids=short_name)
def test_extremes_propagate_nan_and_keep_infinities(device, dtype, reduce, repeats):
    nan, inf = float("nan"), float("inf")
    src = torch.tensor([1, nan, -nan, 2, inf, -inf, inf, -inf], dtype=dtype, device=device)
    index = torch.tensor([0, 0, 1, 1, 2, 3, 4, 4], device=device)
    result = scatter(src.repeat(repeats), index.repeat(repeats), 0, 6, reduce)
    expected = [nan, nan, inf, -inf, inf if reduce == "amax" else -inf, 0]
    assert_matches(result, torch.tensor(expected, dtype=dtype), exact=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=short_name)
def test_every_half_value_converts_and_rounds_as_in_pytorch(device, dtype):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    pairs = torch.stack([values, values.roll(1025)])
    index = torch.zeros(2, dtype=torch.int8, device=device)
    widened = scatter(values[None].to(device), index[:1], 0, 1, dtype=torch.float32)
    assert_matches(widened[0], values.float(), exact=True)
    means = scatter(pairs.to(device), index, 0, 1, "mean")
    assert_matches(means[0], pairs.double().mean(0).float().to(dtype), exact=True)


def test_an_integer_mean_is_floored(device):
    src = torch.tensor([-1, -2, 1, 2], device=device)
    assert scatter(src, torch.tensor([0, 0, 1, 1], device=device), reduce="mean").tolist() == [
        -2,
        1,
    ]


@pytest.mark.parametrize(
    ("alias", "name"), [("add", "sum"), ("mul", "prod"), ("max", "amax"), ("min", "amin")]
)
def test_aliases(device, alias, name):
    src, index = torch.tensor([2, 3, 5], device=device), torch.tensor([0, 0, 2], device=device)
    assert_matches(scatter(src, index, reduce=alias), reference.scatter(src, index, 0, 3, name))


@pytest.mark.parametrize(
    ("src_shape", "index_shape", "dim_size", "shape"),
    [
        ((0,), (0,), None, (0,)),
        ((0, 3), (0,), 2, (2, 3)),
        ((4, 0), (4,), 2, (2, 0)),
        ((0, 3), (0, 3), 2, (2, 3)),
        ((1,), (0,), 2, (2,)),
        ((4,), (4,), 0, (0,)),
    ],
)
@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_empty_tensors(device, reduce, src_shape, index_shape, dim_size, shape):
    src = torch.ones(src_shape, device=device)
    index = torch.zeros(index_shape, dtype=torch.int8, device=device)
    result = scatter(src, index, 0, dim_size, reduce, out_of_range="skip")
    assert_matches(result, torch.full(shape, float(reduce == "prod")))


def test_zero_dimensional_tensors(device):
    src, index = torch.tensor(5.0, device=device), torch.tensor(2, device=device)
    assert scatter(src, index).tolist() == [0, 0, 5]
    assert scatter(src, (index, index - 1)).tolist() == [[0, 0], [0, 0], [0, 5]]
    assert bincount(index).tolist() == [0, 0, 1]


@pytest.mark.parametrize("index_type", reference.INDEX_TYPES, ids=short_name)
@pytest.mark.parametrize("length", [3, 2000])
def test_inferred_size_is_the_largest_index_plus_one(device, index_type, length):
    largest = min(torch.iinfo(index_type).max, 2**62)
    index = torch.arange(length) % 3
    index[-2] = largest
    assert torch.ops.torch_tileops.infer_dim_size(index.to(index_type).to(device)) == largest + 1


def test_only_negative_indices_infer_no_bins(device):
    index = torch.tensor([-3, -1], dtype=torch.int8, device=device)
    assert bincount(index, out_of_range="skip").shape == (0,)


def test_lazily_conjugated_and_negated_values(device):
    src = random_values((9,), torch.complex64, device).conj()
    index = random_index((9,), 0, 3, torch.int8, device)
    for view in (src, src.imag):
        assert_matches(scatter(view, index, 0, 3), reference.scatter(view, index, 0, 3))


def test_bincount_of_a_tuple_with_mixed_types_and_an_ignored_label(device):
    label = random_index((4, 30, 30), 0, 20, torch.uint8, device)
    guess = random_index((30, 30), 0, 19, torch.int64, device)
    result = bincount((label, guess), (19, 19), out_of_range="skip")
    assert_matches(result, reference.bincount((label, guess), (19, 19)))
