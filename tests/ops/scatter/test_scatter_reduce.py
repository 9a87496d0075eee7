"""scatter_reduce and scatter_reduce_, against the reference."""

import pytest
import torch

from tests.support import forms, reference
from tests.support.reference import assert_matches, random_index, random_values, short_name
from torch_tileops import scatter, scatter_reduce, scatter_reduce_


@pytest.mark.parametrize("length", [30, 700])
@pytest.mark.parametrize(
    ("reduce", "include_self", "dtype"),
    [
        (*mode, t)
        for mode in reference.MODES
        for t in reference.VALUE_TYPES
        if reference.takes(mode[0], t)
    ],
    ids=short_name,
)
def test_every_type_and_reduction(device, reduce, include_self, dtype, length):
    input = random_values((23,), dtype, device, reduce)
    src = random_values((length,), dtype, device, reduce)
    index = random_index((length,), 0, 20, torch.int16, device)
    before = input.clone()
    result = scatter_reduce(input, 0, index, src, reduce, include_self=include_self)
    assert_matches(result, reference.scatter_reduce(input, 0, index, src, reduce, include_self))
    assert torch.equal(input, before)


@pytest.mark.parametrize(("reduce", "include_self"), reference.MODES)
@pytest.mark.parametrize("form", forms.SCATTER_REDUCE.values(), ids=forms.SCATTER_REDUCE)
def test_every_index_form_in_place_on_a_view(device, form, reduce, include_self):
    storage = random_values((*form.target, 2), torch.float32, device, reduce)
    input, neighbours = storage[..., 0], storage[..., 1].clone()
    src = random_values(form.src, torch.float32, device, reduce)
    index = form.make_index(device, with_bad=True)
    expected = reference.scatter_reduce(input, form.dim, index, src, reduce, include_self)
    options = {"include_self": include_self, "out_of_range": "skip"}
    assert scatter_reduce_(input, form.dim, index, src, reduce, **options) is input
    assert_matches(input, expected)
    assert torch.equal(storage[..., 1], neighbours)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", reference.REDUCTIONS)
def test_agrees_with_pytorch(device, reduce, include_self):
    input, src = torch.randn(5, 4, device=device), torch.randn(9, 4, device=device)
    index = torch.randint(5, (8, 3), device=device)
    torch.testing.assert_close(
        scatter_reduce(input, 0, index, src, reduce, include_self=include_self),
        input.cpu().scatter_reduce(0, index.cpu(), src.cpu(), reduce, include_self=include_self),
        check_device=False,
    )


@pytest.mark.parametrize(("reduce", "include_self"), reference.MODES)
def test_empty_bins_keep_their_bits(device, reduce, include_self):
    bits = torch.tensor([0, -(2**31), 0x7FC01234, 1], dtype=torch.int32, device=device)
    index, src = torch.zeros(1, dtype=torch.int8, device=device), torch.ones(1, device=device)
    input = bits.view(torch.float32)
    result = scatter_reduce(input, 0, index, src, reduce, include_self=include_self)
    assert torch.equal(result.view(torch.int32)[1:], bits[1:])


@pytest.mark.parametrize("dtype", [torch.int64, torch.float64], ids=short_name)
@pytest.mark.parametrize("include_self", [True, False])
def test_a_long_mean_leaves_the_rows_beyond_the_index(device, guarded_memory, include_self, dtype):
    input, src = (random_values(shape, dtype, device) for shape in ((4, 3), (2, 5)))
    index = random_index((2, 5), 0, 3, torch.int8, device)
    result = scatter_reduce(input, 1, index, src, "mean", include_self=include_self)
    assert_matches(result, reference.scatter_reduce(input, 1, index, src, "mean", include_self))


def test_a_large_input_does_not_swallow_small_values(device):
    input, src = torch.tensor([2.0**25], device=device), torch.ones(64, device=device)
    index = torch.zeros(64, dtype=torch.int8, device=device)
    assert scatter_reduce_(input, 0, index, src, "sum").item() == 2**25 + 64


def test_zero_dimensional_tensors(device):
    one = torch.ones((), device=device)
    result = scatter_reduce(one, 0, torch.tensor(0, device=device), 2 * one, "sum")
    assert_matches(result, torch.tensor(3.0))


def test_in_place_on_a_lazily_conjugated_target(device):
    input = random_values((3,), torch.complex64, device).conj()
    src = random_values((9,), torch.complex64, device).conj()
    index = random_index((9,), 0, 3, torch.int8, device)
    expected = reference.scatter_reduce(input, 0, index, src, "sum")
    assert_matches(scatter_reduce_(input, 0, index, src, "sum").resolve_conj(), expected)


def test_in_place_moves_the_version(device):
    input = torch.zeros(3, device=device)
    scatter_reduce_(input[1:], 0, torch.tensor([0], device=device), input.new_ones(1), "sum")
    assert input._version == 1


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=short_name)
@pytest.mark.parametrize("name", ["rows", "pair", "elements"])
def test_complex_products(device, name, dtype):
    form = forms.COMMON[name]
    input, src = (random_values(shape, dtype, device) for shape in (form.target, form.src))
    src.view(-1)[0], index = 0, form.make_index(device, with_bad=True)
    for fill in None, 2j:
        found = scatter(src, index, 0, form.bins, "prod", fill_value=fill, out_of_range="skip")
        assert_matches(found, reference.scatter(src, index, 0, form.bins, "prod", fill))
    for own in True, False:
        expected = reference.scatter_reduce(input, 0, index, src, "prod", own)
        for op in scatter_reduce, scatter_reduce_:
            found = op(input.clone(), 0, index, src, "prod", include_self=own, out_of_range="skip")
            assert_matches(found, expected)
