"""Bad input gets a clear error, of the type that torch_scatter raises."""

import pytest
import torch

import torch_tileops
from tests.compat.torch_scatter.cases import ours, tensors

pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.mark.parametrize(
    ("name", "index", "options", "error", "message"),
    [
        ("scatter", [0, 1, 9], {"dim_size": 2}, IndexError, "index 9 at position 2"),
        ("gather_coo", [[0, -1]], {}, IndexError, "index -1 at position 1"),
        ("segment_csr", [[0, 2, 1]], {}, IndexError, "offset"),
        ("segment_csr", [[0, 2, 1], [0, 1, 3]], {}, IndexError, "offset"),
        ("segment_csr", [[0, 4], [1, 3]], {}, IndexError, "index 4 at position 1"),
        ("scatter", [0.0, 1, 1], {}, TypeError, "index must"),
        ("scatter", [0, 1], {}, ValueError, "index must have size 3 or 1 for axis 1 of src"),
        ("scatter", [[[0]]], {}, ValueError, "index must have at most the rank of src"),
        ("scatter", [0], {"dim": 2}, ValueError, "dim must be an axis .* rank 2, but is 2"),
        ("scatter", [0], {"reduce": "any"}, ValueError, "reduce must be .* but is 'any'"),
        ("scatter", [0], {"dim_size": 2.0}, TypeError, "dim_size must be an int"),
        ("scatter", [0], {"dim": None}, TypeError, "dim must be an int"),
        ("scatter", [0], {"out": [0.0]}, ValueError, "out must have the rank of src"),
        ("scatter", [0], {"out": [[0.0]]}, ValueError, r"out must have shape \[2, 1\] or more"),
        ("scatter_max", [0], {"out": [[0.0]]}, ValueError, r"out must have shape \[2, 1\]"),
        ("scatter_max", [0], {"out": [[0], [0]]}, TypeError, "out must have the type of src"),
        ("segment_coo", [0], {"reduce": "mul"}, ValueError, "reduce must be .* but is 'mul'"),
        ("segment_csr", 0, {}, ValueError, "indptr must have at least one axis"),
        ("segment_csr", [[0, 3]] * 3, {}, ValueError, "indptr must have size 2 or 1 for axis 0"),
        ("segment_csr", [0, 2], {"out": [[0.0]]}, ValueError, r"out must have shape \[1, 3\]"),
        ("gather_csr", [0, 2], {}, ValueError, r"one slice per segment of indptr \(1\)"),
    ],
)
def test_bad_input(device, name, index, options, error, message):
    if "out" in options:
        options = {"out": torch.tensor(options["out"], device=device)}

    def call():
        getattr(ours, name)(torch.ones(2, 3, device=device), *tensors(device, index), **options)
        torch_tileops.synchronize()

    with pytest.raises(error, match=message) as caught:
        call()
    is_deferred = error is IndexError and device.type == "cuda"
    assert is_deferred or isinstance(caught.value, RuntimeError)  # as from torch_scatter


@pytest.mark.parametrize(
    ("name", "dim", "theirs"),
    [
        ("scatter_add", 1, IndexError),
        ("scatter_max", -2, RuntimeError),
        ("scatter_softmax", 0, ValueError),
        ("scatter_log_softmax", 0, ValueError),
        ("scatter_logsumexp", 0, ValueError),
    ],
)
def test_a_bad_axis_or_integer_values_raise_what_torch_scatter_does(device, name, dim, theirs):
    with pytest.raises(theirs, match="dim must be an axis" if dim else "src must be of a float"):
        getattr(ours, name)(*tensors(device, [1, 2], [0, 0]), dim)


def test_a_list_is_no_tensor():
    with pytest.raises(TypeError, match="indptr must be a tensor, but is list"):
        ours.segment_csr(torch.ones(2), [0, 2])
