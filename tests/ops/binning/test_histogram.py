"""histogram, against NumPy's on the values' float64 forms."""

import math
import re

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.timing import workspace_bytes
from tests.support import reference
from tests.support.derivatives import check_derivatives
from tests.support.reference import assert_matches, short_name
from torch_tileops import histogram, synchronize

pytestmark = [pytest.mark.sanitized, pytest.mark.without_simd]

REAL_TYPES = [dtype for dtype in reference.VALUE_TYPES if not dtype.is_complex]
ODD_VALUES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-45, 3e38, -3e38]


def as_numpy(tensor):
    return tensor.detach().cpu().double().numpy()


def counts_of(values, edges):
    return torch.from_numpy(np.histogram(as_numpy(values), edges)[0])


def around(edges, dtype):
    """The values of this type that are nearest to each edge, on both sides."""
    near = torch.from_numpy(edges).to(dtype)
    steps = (near.nextafter(torch.full_like(near, end)) for end in (-math.inf, math.inf))
    return torch.cat([near, *steps, torch.tensor(ODD_VALUES).to(dtype)])


@pytest.mark.parametrize("dtype", reference.FLOAT_TYPES, ids=short_name)
@pytest.mark.parametrize(
    ("bins", "low", "high"),
    [
        (1, 0, 1),
        (10, 0, 1),
        (256, -4, 4),
        (7, -0.3, 1e4 / 3),
        (1000, 1e6, 1e6 + 1),
        (9000, -1, 0.1),
        (70_000, 0.1, 0.7),
        (5, -1e-310, 1e-310),
        (3, -1e300, 1e300),
    ],
)
def test_values_at_the_edges_land_where_numpy_puts_them(device, dtype, bins, low, high):
    edges = np.linspace(low, high, bins + 1)
    values = around(edges, dtype).to(device)
    expected = counts_of(values, edges)
    assert torch.equal(histogram(values, bins, (low, high)).cpu(), expected)
    assert torch.equal(histogram(values, torch.from_numpy(edges).to(device)).cpu(), expected)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.integers(1, 3000), st.floats(-1e9, 1e9), st.floats(-6, 9), st.booleans())
def test_any_range(device, bins, low, power, is_wide):
    high = low + 10**power + abs(low) * 1e-9
    edges = np.linspace(low, high, bins + 1)
    values = around(edges, torch.float64 if is_wide else torch.float32).to(device)
    assert torch.equal(histogram(values, bins, (low, high)).cpu(), counts_of(values, edges))


@pytest.mark.parametrize("dtype", REAL_TYPES, ids=short_name)
def test_every_type_with_the_range_of_its_values(device, dtype):
    values = (torch.randn(3, 7001) * 30).abs().to(dtype).to(device)
    for view in values, values.T, values[:, 1::3]:
        assert torch.equal(histogram(view, 17).cpu(), counts_of(view, 17))


@pytest.mark.parametrize(
    "values", [[], [math.nan], [2.5, 2.5], [math.inf, -3, 1, math.nan]], ids=str
)
def test_the_range_is_that_of_the_finite_values(device, values):
    values = torch.tensor(values, device=device)
    assert torch.equal(histogram(values, 4).cpu(), counts_of(values[values.isfinite()], 4))


def test_a_range_that_is_wider_than_any_float(device):
    values = torch.tensor([-1.5e308, -1e308, 0, 1.5e308], dtype=torch.float64, device=device)
    assert histogram(values, 4).tolist() == [2, 0, 1, 1]


def test_infinite_edges_and_a_range_of_tensors(device):
    values = torch.tensor([-math.inf, 0, 1, 5, math.inf], device=device)
    edges = torch.tensor([-math.inf, 1, math.inf], device=device)
    assert histogram(values, edges).tolist() == [2, 3]
    assert histogram(values, edges[::2]).tolist() == [5]
    assert histogram(values, 2, (values[1], 5)).tolist() == [2, 1]


@pytest.mark.parametrize("bins", [5, 200])
@pytest.mark.parametrize("weighs", [False, True])
def test_several_axes_broadcast(device, bins, weighs):
    x, y, z = (torch.randn(shape, device=device) for shape in ((40, 50), (50,), (40, 1)))
    y, edges = y.double(), torch.tensor([-1, 0, 0.5, 3], device=device)
    weight = torch.rand(50, 40, device=device).T if weighs else None
    found = histogram((x, y, z), (bins, edges, 20), ((-2, 2), None, None), weight=weight)
    points = np.stack([as_numpy(part.expand_as(x)).ravel() for part in (x, y, z)], 1)
    weights = as_numpy(weight).ravel() if weighs else None
    expected, _ = np.histogramdd(
        points, (bins, as_numpy(edges), 20), ((-2, 2), None, None), weights=weights
    )
    assert_matches(found, torch.from_numpy(expected).to(torch.float32 if weighs else torch.int64))


@pytest.mark.parametrize("dtype", reference.VALUE_TYPES, ids=short_name)
def test_a_weight_gives_its_type(device, dtype):
    values = torch.arange(300, device=device) % 7 - 1
    weight = reference.random_values((300,), dtype, device)
    expected = reference.scatter(weight, torch.where(values < 5, values, -1), 0, 5, "sum")
    assert_matches(histogram(values, 5, (-0.5, 4.5), weight=weight), expected)


def test_derivatives_by_the_weight(device):
    values = torch.randn(4, 5, device=device)
    for shape in (4, 5), (5,), ():
        weight = torch.rand(shape, dtype=torch.float64, device=device, requires_grad=True)
        check_derivatives(lambda w: histogram(values, 3, (-1, 1), weight=w).square(), weight)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("bins", [100, 10_000])
@pytest.mark.parametrize("dtype", [None, torch.bfloat16], ids=str)
def test_no_index_of_all_values_is_stored(device, bins, dtype):
    repeats = 2**26 // bins
    values = torch.arange(bins, dtype=torch.int16, device=device).repeat(repeats)
    weight = None if dtype is None else torch.ones((), dtype=dtype, device=device).expand_as(values)

    def call():
        return histogram(values, bins, (0, bins), weight=weight)

    assert workspace_bytes(call, device) < values.nbytes * 0.9
    assert (call() == torch.tensor(repeats, dtype=dtype)).all()


@pytest.mark.parametrize(
    ("bins", "ends", "message"),
    [
        ([0, 1, 1, 2], None, "the edges in bins must rise, but the one at position 2"),
        ([0, math.nan], None, "the edges in bins must rise, but the one at position 1"),
        (3, [1, 1], "range must be finite, with its low end below"),
        (3, [0, math.inf], "range must be finite"),
        (1, [0, math.inf], "range must be finite"),
    ],
)
def test_bad_edges_in_tensors(backend, device, bins, ends, message):
    bins = torch.tensor(bins, device=device) if ends is None else bins
    ends = ends and tuple(torch.tensor(ends, device=device))
    with pytest.raises(ValueError if backend == "cpu" else IndexError, match=message):  # noqa: PT012
        histogram(torch.rand(100, device=device), bins, ends)
        synchronize()


X = torch.rand(4)
REFUSALS = [
    ({"values": [1.0]}, TypeError, "bins must be a tuple, as values is"),
    ({"values": 1.0}, TypeError, "values must be a tensor or a tuple"),
    ({"values": X.cfloat()}, TypeError, "values must be float16"),
    ({"values": (X, X[:3]), "bins": (2, 2)}, ValueError, "the parts of values must broadcast"),
    ({"values": (X, X), "bins": (2,)}, ValueError, "bins must have one item per part"),
    ({"values": (X,) * 9, "bins": (2,) * 9}, ValueError, "values must have 1 to 8 parts"),
    ({"bins": 0}, ValueError, "bins must be 1 or more"),
    ({"bins": 2.5}, TypeError, "bins must be an int or a tensor of edges"),
    ({"bins": X[:1]}, ValueError, "the edges in bins must be 1-D and at least two"),
    ({"bins": X, "range": (0, 1)}, ValueError, "range must be None"),
    ({"range": (1, 1)}, ValueError, "range must be finite, with its low end below"),
    ({"range": (0, math.nan)}, ValueError, "range must be finite"),
    ({"range": 1}, TypeError, "range must be a pair"),
    ({"range": (X, 1)}, ValueError, "range must hold numbers or 0-d tensors"),
    ({"weight": X[:3]}, ValueError, "weight must broadcast to the shape of values ([4])"),
]


@pytest.mark.parametrize(("change", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(change, error, message):
    with pytest.raises(error, match=re.escape(message)):
        histogram(**{"values": X, "bins": 3} | change)
