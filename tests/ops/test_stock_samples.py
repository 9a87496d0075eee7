"""PyTorch's own samples for each op that one of ours mirrors, in every type that it takes."""

import functools

import pytest
import torch

import torch_tileops as t
from tests.support.op_infos import op_infos
from tests.support.reference import short_name

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.newest]


def index_select(input, dim, index):
    selected = t.gather(input, dim, index)
    return selected if input.dim() else selected.squeeze(0)


def index_add(input, dim, index, source, alpha=1):
    return t.scatter_reduce(input, dim, index, source * alpha, "sum")


def bincount(input, weights, minlength):
    size = max(minlength, len(t.bincount(input)))
    if weights is None:
        return t.bincount(input, size)
    return t.scatter(weights, input, 0, size, dtype=torch.float64)


MIRRORS = {
    "gather": t.gather,
    "index_select": index_select,
    "scatter_add": functools.partial(t.scatter_reduce, reduce="sum"),
    "index_add": index_add,
    "bincount": bincount,
    **{f"scatter_reduce.{r}": t.scatter_reduce for r in ("sum", "mean", "prod", "amax", "amin")},
    **{f"index_reduce.{r}": t.scatter_reduce for r in ("mean", "prod", "amax", "amin")},
}


def widened(value):
    """The stock op rounds and wraps at every step, so it is given 64 bits."""
    if not torch.is_tensor(value) or value.dtype == torch.bool:
        return value
    wide = torch.complex128 if value.is_complex() else torch.float64
    is_integer = not (value.is_complex() or value.is_floating_point())
    return (
        value.detach()
        .cpu()
        .to(torch.int64 if is_integer else wide)
        .requires_grad_(value.requires_grad)
    )


def assert_rounds_to(found, expected):
    assert found.shape == expected.shape
    if not (found.is_complex() or found.is_floating_point()):
        assert torch.equal(found.cpu(), expected.to(found.dtype))
        return
    # Sums of a few of the samples' values, which are below 10, may cancel.
    rounding = 4 * torch.finfo(found.dtype).eps
    found, expected = widened(found), widened(expected.to(found.dtype))
    torch.testing.assert_close(found, expected, rtol=rounding, atol=10 * rounding)


def check_sample(info, ours, sample):
    operands = sample.input, *sample.args
    wide = [widened(operand.cpu() if torch.is_tensor(operand) else operand) for operand in operands]
    options = {key: widened(value) for key, value in sample.kwargs.items()}
    # The stock gradient counts an excluded input among the ties, so the two are set apart.
    is_excluded = wide[0].requires_grad and not options.get("include_self", True)
    stock = info.method_variant  # since importing PyTorch Geometric replaces torch.index_select
    expected = stock(wide[0] * (1 + 2e-16) if is_excluded else wide[0], *wide[1:], **options)
    found = ours(*operands, **sample.kwargs)
    assert found.dtype == (expected.dtype if info.name == "bincount" else sample.input.dtype)
    assert_rounds_to(found, expected)
    if not expected.requires_grad:
        return
    upstream = torch.randint(1, 4, found.shape).to(found.dtype)
    leaves = [[x for x in xs if getattr(x, "requires_grad", False)] for xs in (operands, wide)]
    for pair in zip(
        torch.autograd.grad(found, leaves[0], upstream.to(found.device)),
        torch.autograd.grad(expected, leaves[1], widened(upstream)),
        strict=True,
    ):
        assert_rounds_to(*pair)


@pytest.mark.filterwarnings("ignore:ComplexHalf support", "ignore:index_reduce")
@pytest.mark.parametrize("name", MIRRORS)
def test_values_and_gradients(device, name):
    info = op_infos()[name]
    torch.manual_seed(0)  # The import seeds too.
    for dtype in sorted(info.supported_dtypes("cpu") | info.supported_dtypes("cuda"), key=str):
        has_gradients = dtype.is_floating_point or dtype.is_complex
        samples = list(info.sample_inputs_func(info, device, dtype, has_gradients))
        assert samples, short_name(dtype)
        for sample in samples:
            check_sample(info, MIRRORS[name], sample)
