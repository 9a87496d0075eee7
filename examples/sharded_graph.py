"""Trains a graph layer whose edges are sharded over ranks.

    torchrun --standalone --nproc-per-node 2 -m examples.sharded_graph

Each rank reduces its own edges. Only the nodes' sums, counts and gradients travel.
"""

import os

import torch
from torch import Tensor, distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

from torch_tileops import scatter

NODES, EDGES, WIDTH = 1000, 20_000, 32


def neighbours_mean(features: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    """The same code serves plain tensors and DTensors."""
    return scatter(features, targets, 0, NODES, "mean", src_index=sources)


def main() -> None:
    has_gpu_each = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    distributed.init_process_group("nccl" if has_gpu_each else "gloo")
    mesh = init_device_mesh("cuda" if has_gpu_each else "cpu", (distributed.get_world_size(),))

    torch.manual_seed(0)
    sources, targets = torch.randint(NODES, (2, EDGES), dtype=torch.int32)
    features = torch.randn(NODES, WIDTH)
    wanted = neighbours_mean(features @ torch.randn(WIDTH, WIDTH), sources, targets)

    sources, targets = (distribute_tensor(t, mesh, [Shard(0)]) for t in (sources, targets))
    features, wanted, weight = (
        distribute_tensor(t, mesh, [Replicate()])
        for t in (features, wanted, torch.zeros(WIDTH, WIDTH))
    )
    optimizer = torch.optim.SGD([weight.requires_grad_()], lr=100)
    for step in range(21):
        optimizer.zero_grad()
        means = neighbours_mean(features @ weight, sources, targets)
        loss = (means - wanted).square().mean()
        loss.backward()
        optimizer.step()
        assert isinstance(means, DTensor)
        assert isinstance(loss, DTensor)
        total = loss.full_tensor().item()
        if distributed.get_rank() == 0 and step % 10 == 0:
            print(f"step {step}: the means are {means.placements[0]}, loss {total:.6f}")


if __name__ == "__main__":
    main()
    # A thread of Gloo's aborts the process if it frees a collective's tensors while Python exits.
    # The barrier's handle keeps those that are still in use, so this thread frees them.
    last = distributed.barrier(async_op=True)
    last.wait()
    distributed.destroy_process_group()
