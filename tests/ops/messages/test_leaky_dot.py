"""The scores of GATv2, against sums that are stored."""

import pytest
import torch
from torch.nn import functional

from tests.support.derivatives import check_derivatives, leaf
from tests.support.reference import short_name
from torch_tileops._ops.messages import gather_leaky_dot

pytestmark = [pytest.mark.sanitized, pytest.mark.without_simd]


def stored(a, a_index, b, b_index, slope, vector):
    return (functional.leaky_relu(a[a_index] + b[b_index], slope) * vector).sum(-1)


@pytest.mark.parametrize("row", [(1, 1), (3, 7), (4, 64), (1, 600)], ids=str)
@pytest.mark.parametrize("edges", [0, 300])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=short_name)
def test_scores_and_gradients(device, guarded_memory, row, edges, dtype):
    """Whole numbers sum exactly in any order, and many of their sums lie on the kink."""
    tables = [torch.randint(-3, 4, (count, *row)).double() for count in (9, 12, 1)]
    ends = torch.randint(8, (edges,)), torch.randint(12, (edges,)).square() // 12
    gradient = torch.randint(-2, 3, (edges, row[0]))

    def results(function, *like):
        a, b, vector = leaves = [table.to(*like).requires_grad_() for table in tables]
        scores = function(a, ends[0].to(a.device), b, ends[1].to(a.device), 0.25, vector)
        return scores, *torch.autograd.grad(scores, leaves, gradient.to(scores))

    expected = [result.to(device, dtype) for result in results(stored, "cpu")]
    torch.testing.assert_close(results(gather_leaky_dot, device, dtype), expected)


def test_derivatives(device):
    a, b, vector = (leaf((count, 2, 3), device) for count in (3, 4, 1))
    ends = torch.randint(3, (2, 6), device=device)
    check_derivatives(
        lambda a, b, v: gather_leaky_dot(a, ends[0], -b, ends[1], 0.2, v), a, b, vector
    )
