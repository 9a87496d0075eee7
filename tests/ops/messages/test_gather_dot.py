"""gather_dot, against products that are stored."""

import re

import pytest
import torch

from tests.support import reference
from tests.support.derivatives import check_derivatives
from tests.support.reference import assert_matches, random_index, short_name
from tests.support.strategies import forced
from torch_tileops import gather_dot, plan, synchronize

pytestmark = [pytest.mark.sanitized, pytest.mark.without_simd]


def whole_numbers(shape, dtype, device):
    """Their sums are exact in any order."""
    return torch.randint(-3, 4, shape, device=device).to(dtype)


def stored(a, a_index, b, b_index):
    def rows(table, index):
        return table.cpu().double() if index is None else reference.gather(table.double(), 0, index)

    return (rows(a, a_index) * rows(b, b_index)).sum(-1).to(torch.result_type(a, b))


@pytest.mark.parametrize("edges", [0, 3, 2500])
@pytest.mark.parametrize(
    "row", [(0,), (1,), (7,), (64,), (4, 16), (2, 3, 5), (8, 1), (2100,)], ids=str
)
@pytest.mark.parametrize("with_plans", [False, True])
def test_every_shape(device, guarded_memory, row, edges, with_plans):
    edges = min(edges, 70) if row == (2100,) else edges
    a, b = (whole_numbers((count, *row), torch.float32, device) for count in (9, 12))
    indices = [random_index((edges,), -1, len(x) + 1, torch.int8, device) for x in (a, b)]
    ends = indices
    if with_plans:
        ends = [plan(i, len(x), out_of_range="skip") for i, x in zip(indices, (a, b), strict=True)]
    for strategy in None, "grouped":  # which sorts the entries, if they have no plan
        with forced(strategy):
            found = gather_dot(a, ends[0], b, ends[1], out_of_range="skip")
        assert_matches(found, stored(a, indices[0], b, indices[1]))


@pytest.mark.parametrize("of_b", reference.FLOAT_TYPES, ids=short_name)
@pytest.mark.parametrize("of_a", reference.FLOAT_TYPES, ids=short_name)
def test_every_pair_of_types(device, of_a, of_b):
    a, b = whole_numbers((50, 600), of_a, device), whole_numbers((6, 600), of_b, device)
    index = torch.randint(6, (50,), device=device)
    assert_matches(gather_dot(a, None, b, index), stored(a, None, b, index))


def test_rows_broadcast_and_have_any_strides(device):
    a = whole_numbers((8, 4, 6), torch.float32, device).transpose(1, 2)
    b = whole_numbers((8, 1, 9), torch.float32, device)[..., 1::2]
    assert_matches(gather_dot(a, None, b, None), stored(a, None, b, None))
    assert_matches(gather_dot(a, None, a, None), stored(a, None, a, None))


def test_what_is_left_out_gives_0_even_beside_nan(device):
    rows, index = torch.full((2, 4), torch.nan, device=device), torch.tensor([2, -1], device=device)
    assert gather_dot(rows, index, rows, None, out_of_range="skip").tolist() == [0, 0]


@pytest.mark.parametrize("with_plans", [False, True])
def test_derivatives(device, with_plans):
    a, b = (torch.randn(s, dtype=torch.float64, device=device) for s in ((4, 2, 3), (7, 1, 3)))
    index = random_index((7,), -1, 5, torch.int16, device)
    index = plan(index, 4, out_of_range="skip") if with_plans else index
    check_derivatives(
        lambda a, b: gather_dot(a, index, b, None, out_of_range="skip").square(),
        a.requires_grad_(),
        b.requires_grad_(),
    )


@pytest.mark.parametrize("name", ["a_index", "b_index"])
def test_a_bad_index_is_named(device, name):
    rows = torch.ones(3, 2, device=device)
    good, bad = torch.tensor([[0, 1], [0, 3]], device=device)
    with pytest.raises(IndexError, match=f"{name} 3 at position 1 is out of range for size 3"):  # noqa: PT012
        gather_dot(a=rows, b=rows, **{"a_index": good, "b_index": good, name: bad})
        synchronize()


ROWS, EDGES = torch.ones(3, 4), torch.tensor([0, 1, 1, 2])
REFUSALS = [
    ({"a": ROWS.int()}, TypeError, "a must be float16"),
    ({"b": ROWS.int()}, TypeError, "b must be float16"),
    ({"a": None, "a_index": None}, TypeError, "a must be a tensor"),
    ({"b": ROWS[0]}, ValueError, "b must have shape [N, ..., F]"),
    ({"b": ROWS[:, :3]}, ValueError, "must have one rank and broadcast together"),
    ({"a_index": EDGES.view(2, 2)}, ValueError, "a_index must be one 1-D tensor"),
    ({"b_index": EDGES.float()}, TypeError, "b_index must be int8"),
    ({"b_index": None}, ValueError, "must name equally many rows, but name 4 and 3"),
    ({"b_index": plan(EDGES, 5)}, ValueError, "the plan for b_index has dim_size 5"),
    ({"b": ROWS.to("meta")}, ValueError, "b must be on the device of a"),
]


@pytest.mark.parametrize(("change", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(change, error, message):
    with pytest.raises(error, match=re.escape(message)):
        gather_dot(**{"a": ROWS, "a_index": EDGES, "b": ROWS, "b_index": EDGES} | change)
