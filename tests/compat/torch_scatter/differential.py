"""Against the real torch_scatter 2.1.2. `make test-torch-scatter` builds that, and runs this.

It needs a process of its own, since PyTorch Geometric and `compat.install()` act otherwise once
the real package is there.
"""

import inspect
from dataclasses import replace
from math import inf, nan

import pytest
import torch
import torch_scatter as real

from tests.compat.torch_scatter.cases import BINS, ENTRIES, NAMES, Case, assert_agree, cases, ours

pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.fixture(autouse=True)
def _is_the_real_one():
    assert real is not ours
    assert real.__version__.startswith(ours.__version__)


@pytest.fixture
def device(device):
    if device.type == "cuda" and real.cuda_version == -1:
        pytest.skip("needs a GPU build of torch_scatter")
    return device


def test_the_same_functions_and_signatures():
    def parameters(function):
        return [
            (p.name, p.default, p.kind) for p in inspect.signature(function).parameters.values()
        ]

    assert set(ours.__all__) == set(real.__all__) - {"torch_scatter"}
    for name in NAMES:
        assert parameters(getattr(ours, name)) == parameters(getattr(real, name))
    assert parameters(ours.utils.broadcast) == parameters(real.utils.broadcast)


def around_its_faults(case):
    """Our results and theirs, less exactly what docs/ecosystem.md lists as their faults."""
    has_out, is_coo = case.out is not None, case.name.endswith("coo")
    is_cpu_coo_into_out = is_coo and has_out and case.src.is_cpu
    if is_cpu_coo_into_out:  # Its first segment starts from out[0], whichever segment that is.
        case = replace(case, index=case.index.index_fill(-1, torch.tensor(0), 0))
    theirs = case
    if is_coo:  # Its gather, and so the gradient of a sum, does not broadcast the index.
        theirs = replace(case, index=case.index.expand(*case.src.shape[: case.dim], -1))
    has_stale_args = is_cpu_coo_into_out and case.kind in ("min", "max")
    is_logsumexp_into_out = case.kind == "logsumexp" and has_out
    differentiate = not (has_stale_args or is_logsumexp_into_out)
    found = case.run(getattr(ours, case.name), differentiate)
    expected = theirs.run(getattr(real, case.name), differentiate)

    if has_stale_args:  # Where out wins, it names an entry that lost.
        is_untouched = expected["values"] == case.out
        expected["arg"] = [arg.masked_fill(is_untouched, ENTRIES) for arg in expected["arg"]]
    if is_logsumexp_into_out:  # It clears the empty bins of out.
        is_empty = (
            real.scatter_sum(torch.ones_like(case.src), case.index, case.dim, None, BINS) == 0
        )
        expected["values"] = expected["out"] = case.out.where(is_empty, expected["values"])
    if case.kind == "std":  # It has NaN gradients at no spread, and leaves the squares in out.
        expected["gradient"] = expected["gradient"].nan_to_num(0)
        expected |= {"out": expected["values"]} if has_out else {}
    return found, expected


@pytest.mark.parametrize("name", NAMES)
def test_values_args_and_gradients(device, name):
    for case in cases(name, device, [torch.float64, torch.float32, torch.int64, torch.int32]):
        assert_agree(case, *around_its_faults(case), rtol=1e-5, atol=1e-5)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    ("name", "src", "index", "out", "part", "theirs", "right"),
    [
        ("scatter_mul", [0.0, 3, 5], [0, 0, 0], None, "gradient", [0, 0, 0], [15, 0, 0]),
        ("scatter_max", [-inf, nan], [0, 1], None, "values", [0, 0], [-inf, nan]),
        ("scatter_softmax", [-inf, -inf], [0, 0], None, "values", [nan, nan], [0, 0]),
        ("scatter_logsumexp", [-inf, nan], [0, 1], None, "values", [0, 0], [-inf, nan]),
        ("scatter_logsumexp", [0.0], [0], [-inf, 7.0], "values", [0, 0], [0, 7]),
        ("scatter_std", [2.0, 2], [0, 0], None, "gradient", [nan, nan], [0, 0]),
        ("scatter_std", [0.0, 2, 4], [0, 0, 0], [0.0], "out", [8], [2]),
        ("segment_sum_coo", [1.0], [1], [10.0, 20], "values", [10, 11], [10, 21]),
        ("segment_max_coo", [1.0], [0], [5.0], "gradient", [1], [0]),
    ],
)
def test_the_faults_that_we_do_not_keep(device, name, src, index, out, part, theirs, right):
    out = None if out is None else torch.tensor(out)
    case = Case(name, torch.tensor(src), torch.tensor(index), 0, {}, out)
    for library, expected in (real, theirs), (ours, right):
        found = case.run(getattr(library, name), differentiate=part == "gradient")[part]
        assert found.tolist() == pytest.approx(expected, nan_ok=True)
