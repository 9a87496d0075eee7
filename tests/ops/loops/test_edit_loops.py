"""The op that removes and adds self-loops, against a list."""

import pytest
import torch

pytestmark = pytest.mark.sanitized

edit_loops = torch.ops.torch_tileops._edit_loops


def check(edges, new_loops, drops_old):
    kept = [[a, b] for a, b in edges.T.tolist() if a != b or not drops_old]
    found = edit_loops(edges, new_loops, drops_old)
    assert found.is_contiguous()
    assert found.T.tolist() == kept + [[node, node] for node in range(new_loops)]


@pytest.mark.usefixtures("guarded_memory")
@pytest.mark.parametrize("drops_old", [False, True])
@pytest.mark.parametrize("nodes", [1, 3, 2000, 2**62], ids=["all", "many", "few", "none"])
@pytest.mark.parametrize(
    ("length", "new_loops"), [(0, 0), (0, 5), (1, 0), (7, 3000), (1024, 1), (5001, 77)]
)
def test_any_share_of_loops(device, length, new_loops, nodes, drops_old):
    check(torch.randint(nodes, (2, length), device=device), new_loops, drops_old)


@pytest.mark.parametrize("drops_old", [False, True])
def test_any_strides(device, drops_old):
    pairs = torch.randint(-2, 2, (1500, 5), device=device)
    for edges in pairs[:, :2].T, pairs[1::3, 1::3].T, pairs[:, 0].expand(2, -1):
        check(edges, 4, drops_old)


@pytest.mark.backends("cpu", "cuda", "wave64")
@pytest.mark.usefixtures("two_threads")
def test_a_million_edges_make_the_spans_longer(device):
    edges = torch.randint(1000, (2, 1_100_000), device=device)
    expected = edges[:, edges[0] != edges[1]]
    assert torch.equal(edit_loops(edges, 0, True), expected)


@pytest.mark.parametrize(
    ("edges", "new_loops", "error", "message"),
    [
        (torch.zeros(2, 3).int(), 0, TypeError, "index must be int64"),
        (torch.zeros(3, 2).long(), 0, ValueError, r"index must have shape \[2, E\]"),
        (torch.zeros(2).long(), 0, ValueError, r"index must have shape \[2, E\]"),
        (torch.zeros(2, 3).long(), -1, ValueError, "new_loops must be from 0"),
        (torch.zeros(2, 3).long(), 2**63 - 1, ValueError, "new_loops must be from 0"),
        (torch.zeros(2, 3, device="meta").long(), 0, ValueError, "drops_old needs the values"),
    ],
)
def test_bad_input(edges, new_loops, error, message):
    with pytest.raises(error, match=message):
        edit_loops(edges, new_loops, True)


def test_the_shape_without_values():
    assert edit_loops(torch.zeros(2, 3, device="meta").long(), 4, False).shape == (2, 7)
