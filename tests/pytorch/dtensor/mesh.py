"""A pytest plugin for the ranks of test_dtensor.py: their mesh, and tensors on it."""

import functools
import math
import os

import pytest
import torch
from torch import distributed
from torch.distributed.tensor import DTensor, Replicate, distribute_tensor, init_device_mesh
from torch.utils._pytree import tree_map_only

DEVICE = os.environ["TILEOPS_TEST_MESH"]
WHOLE = Replicate()
take_share = functools.partial(distribute_tensor, src_data_rank=None)


def send_collectives_through_the_host():
    """Gloo's own crash on GPU tensors."""
    functional = torch.ops._c10d_functional

    def through_the_host(op, tensor, *arguments):
        return functional.wait_tensor(op(tensor.cpu(), *arguments)).to(tensor.device)

    ops = [functional.all_reduce, functional.all_gather_into_tensor]
    ops += [functional.reduce_scatter_tensor, torch.ops._dtensor.shard_dim_alltoall]
    for op in ops:
        torch.library.impl(op.default.name(), "CUDA", functools.partial(through_the_host, op))


@pytest.fixture(scope="session")
def mesh():
    if DEVICE == "cuda":
        torch.cuda.set_device(0)  # Unlike NCCL, Gloo lets the ranks share it.
        torch.set_default_device(DEVICE)
        send_collectives_through_the_host()
    distributed.init_process_group("gloo")
    yield init_device_mesh(DEVICE, (distributed.get_world_size(),))
    distributed.barrier()
    distributed.destroy_process_group()


@pytest.fixture(autouse=True)
def _same_data_on_every_rank():
    torch.manual_seed(0)


def spread(mesh, tree, placement):
    """Tensors that lack the axis, or broadcast along it, are replicated."""

    def one(tensor):
        fits = not placement.is_shard() or math.prod(tensor.shape[placement.dim :][:1]) > 1
        return take_share(tensor, mesh, [placement if fits else WHOLE])

    return tree_map_only(torch.Tensor, one, tree)


def whole(tree):
    return tree_map_only(DTensor, DTensor.full_tensor, tree)
