"""gather, against the reference."""

import pytest
import torch

from tests.support import forms, reference
from tests.support.reference import assert_matches, random_index, random_values, short_name
from torch_tileops import gather

pytestmark = [pytest.mark.sanitized, pytest.mark.without_simd]


@pytest.mark.parametrize("index_type", reference.INDEX_TYPES, ids=short_name)
@pytest.mark.parametrize("dtype", reference.VALUE_TYPES, ids=short_name)
def test_every_type(device, dtype, index_type):
    input = random_values((200, 3), dtype, device)
    index = random_index((90,), -128, 256, index_type, device)
    result = gather(input, 0, index, fill_value=1, out_of_range="skip")
    assert_matches(result, reference.gather(input, 0, index, 1), exact=True)


@pytest.mark.parametrize("form", forms.SCATTER_REDUCE.values(), ids=forms.SCATTER_REDUCE)
def test_every_index_form(device, form):
    input = torch.randn(form.target[::-1], device=device).permute(*range(len(form.target))[::-1])
    index = form.make_index(device, with_bad=True)
    result = gather(input, form.dim, index, fill_value=-2.5, out_of_range="skip")
    assert_matches(result, reference.gather(input, form.dim, index, -2.5), exact=True)


def test_agrees_with_pytorch(device):
    input, index = torch.randn(5, 4, device=device), torch.randint(4, (3, 9), device=device)
    assert torch.equal(gather(input, 1, index), input.gather(1, index))
    assert torch.equal(gather(input, 1, index[0]), input.index_select(1, index[0]))
    assert torch.equal(gather(input, 0, (index,)), input[index])
    assert torch.equal(gather(input, 0, (index, index[0])), input[index, index[0]])
    assert torch.equal(gather(input[0], 0, index[0, 0]), input[0].gather(0, index[0, 0]))


@pytest.mark.parametrize(("shape", "index_shape"), [((9, 7), (9000,)), ((40, 50), (900, 50))])
def test_long_enough_for_several_threads(device, shape, index_shape):
    input = torch.randn(shape, device=device)
    index = random_index(index_shape, 0, shape[0], torch.int8, device)
    assert_matches(gather(input, 0, index), reference.gather(input, 0, index), exact=True)


@pytest.mark.parametrize(
    ("dtype", "fill_value"),
    [
        (torch.int64, 2**63 - 1),
        (torch.int8, -3.0),
        (torch.bfloat16, 0.1),
        (torch.complex64, 2j),
        (torch.complex128, 1 + 2j),
    ],
    ids=short_name,
)
def test_an_input_without_bins_gives_the_fill_value(device, dtype, fill_value):
    input, index = torch.empty(0, 2, dtype=dtype, device=device), torch.tensor([0], device=device)
    result = gather(input, 0, index, fill_value=fill_value, out_of_range="skip")
    assert_matches(result, torch.full((1, 2), fill_value, dtype=dtype), exact=True)


@pytest.mark.filterwarnings("ignore:ComplexHalf support")
@pytest.mark.parametrize(
    ("dtype", "fill_value", "too_large"),
    [
        (torch.uint16, 2**16 - 1, 2**16),
        (torch.uint32, 2**32 - 1, -1),
        (torch.uint64, 2**63, 2**64),
        (torch.complex32, 1 - 2j, 70_000j),
        (torch.float8_e4m3fn, -448, float("inf")),
        (torch.float8_e4m3fnuz, 240, 256),
        (torch.float8_e5m2, float("inf"), 2**16),
        (torch.float8_e5m2fnuz, 0.5, 2**16),
        (torch.float8_e8m0fnu, 2**100, -1),
    ],
    ids=short_name,
)
def test_types_that_are_only_moved(device, dtype, fill_value, too_large):
    input, index = torch.tensor([1, 2, 4]).to(dtype).to(device), torch.tensor([2, 9], device=device)
    assert gather(input, 0, index[:1]).tolist() == [4]
    found = gather(input, 0, index, fill_value=fill_value, out_of_range="skip")
    assert (found.dtype, found.tolist()) == (dtype, [4, fill_value])
    found = gather(input[:0], 0, index, fill_value=fill_value, out_of_range="skip")
    assert found.tolist() == [fill_value] * 2
    with pytest.raises(ValueError, match="fill_value must be a number that"):
        gather(input, 0, index, fill_value=too_large)
