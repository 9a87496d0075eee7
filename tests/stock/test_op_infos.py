"""PyTorch's own samples, on the stock kernel and on ours."""

import pytest
import torch

from tests.stock.comparing import assert_alike, outcomes, overridden
from tests.support.op_infos import op_infos

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.newest]

NAMES = ["scatter_add", "scatter", "index_add", "index_put", "gather", "index_select"]
NAMES += [f"scatter_reduce.{word}" for word in ("sum", "mean", "prod", "amax", "amin")]
NAMES += [f"index_reduce.{word}" for word in ("mean", "prod", "amax", "amin")]
NAMES += ["__getitem__", "bincount", "histc", "index_fill"]
NAMES += ["_segment_reduce.lengths", "_segment_reduce.offsets"]
NAMES += ["nn.functional.embedding", "nn.functional.embedding_bag"]
TYPES = torch.float32, torch.float64, torch.int64, torch.uint8, torch.bool, torch.complex64


def results_of(info, device, dtype):
    torch.manual_seed(0)
    has_gradients = dtype.is_floating_point and info.supports_autograd
    # Importing PyTorch Geometric replaces torch.index_select, with one that refuses a 0-d input.
    op = info.method_variant if info.name == "index_select" else info.op
    for sample in info.sample_inputs_func(info, device, dtype, has_gradients):
        result = op(sample.input, *sample.args, **sample.kwargs)
        yield result
        if result.requires_grad:
            operands = sample.input, *sample.args
            leaves = [x for x in operands if torch.is_tensor(x) and x.requires_grad]
            gradients = torch.autograd.grad(result.sum(), leaves, allow_unused=True)
            yield [gradient.to_dense() for gradient in gradients if gradient is not None]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients(device, name):
    info = op_infos()[name]
    types = [dtype for dtype in TYPES if dtype in info.supported_dtypes(device.type)]
    expected = [list(results_of(info, device, dtype)) for dtype in types]
    with overridden():
        assert_alike([list(results_of(info, device, dtype)) for dtype in types], expected)
    assert "torch_tileops" in {outcome for _, outcome in outcomes()}
