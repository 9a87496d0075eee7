"""What PyTorch must know of ops that change their target."""

import pytest
import torch

from tests.support.atomic_reference import TILE_UPDATES, UPDATES
from torch_tileops import atomic_add

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.newest]


ops = torch.ops.torch_tileops


def test_vmap_over_the_index(device):
    counts = torch.zeros(2, 3, dtype=torch.int32, device=device)
    index = torch.tensor([[0, 0, 3], [2, 1, 2]], dtype=torch.int8, device=device)
    slots = torch.vmap(lambda c, i: atomic_add(c, i, 1, deterministic=True))(counts, index)
    assert (slots.tolist(), counts.tolist()) == ([[0, 1, 0], [0, 0, 1]], [[2, 0, 0], [0, 1, 2]])
    with pytest.raises(ValueError, match="target must be batched"):
        torch.vmap(lambda i: atomic_add(counts[0], i, 1))(index)


def arguments_of(name, device):
    dtype = torch.int32 if name.endswith(("and", "or")) else torch.float32
    target = torch.ones(4, dtype=dtype, device=device)
    index = [torch.tensor([1, 0, 9], dtype=torch.int8, device=device)]
    values = torch.arange(3, dtype=dtype, device=device)
    if name == "gather_tiles":
        return target.requires_grad_(), index, [2]
    if name == "atomic_cas":
        return target, index, values + 1, values
    return target, index, values[:, None].repeat(1, 2) if "tile" in name else values


MUTATING = [f"atomic_{u}" for u in UPDATES] + [f"tile_atomic_{u}" for u in TILE_UPDATES]


@pytest.mark.parametrize("name", [*MUTATING, "gather_tiles"])
def test_opcheck(device, name):
    report = torch.library.opcheck(getattr(ops, name).default, arguments_of(name, device))
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", MUTATING)
def test_the_version_moves_through_a_view(device, name):
    base, *arguments = arguments_of(name, device)
    getattr(ops, name)(base[1:], *arguments)
    assert base._version == 1
