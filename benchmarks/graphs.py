"""The workloads of a graph layer beyond a plain scatter, with their peers."""

import importlib.util
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

import torch_tileops

from .data import draw_index, draw_values
from .peers import compiled, stock_scatter
from .workload import Call, Workload


@dataclass(frozen=True)
class Graph:
    """A random graph with `width` features a node. Most methods make one case's workload."""

    edges: int
    nodes: int
    width: int

    def draw(self, share: float, device: torch.device) -> tuple[Tensor, int]:
        """Each edge's int32 node, and the number of nodes."""
        nodes = max(int(self.nodes * share), 2)
        return draw_index("graph", [int(self.edges * share)], nodes, device).int(), nodes

    def node_values(self, nodes: int, device: torch.device) -> Tensor:
        numbers = torch.arange(nodes, device=device)[:, None]
        return draw_values(numbers, nodes, (nodes, self.width), torch.float32)

    def gather(self, share: float, device: torch.device) -> Workload:
        narrow, nodes = self.draw(share, device)
        table, index = self.node_values(nodes, device), narrow.long()
        return Workload(
            ours=lambda: torch_tileops.gather(table, 0, narrow),
            inputs=(table, narrow),
            expected=lambda: table[index],
            tolerance=0,
            peers=lambda: {
                "index_select": lambda: table.index_select(0, index),
                "inductor": compiled(lambda: table[narrow.long()]),
            },
        )

    def planning(self, share: float, device: torch.device) -> Workload:
        narrow, nodes = self.draw(share, device)
        return Workload(
            ours=lambda: torch_tileops.plan(narrow, nodes).order,
            inputs=(narrow,),
            expected=lambda: narrow.argsort(stable=True),
            tolerance=0,
            peers=lambda: {"sort": lambda: narrow.argsort(stable=True)},
        )

    def max_training(self, share: float, device: torch.device) -> Workload:
        """A maximum per node and its backward pass. The result that is checked is the gradient."""
        narrow, nodes = self.draw(share, device)
        index, upstream = narrow.long(), self.node_values(nodes, device)
        # No two values of a column are equal, so every library picks the same winner.
        order = torch.randperm(len(index), device=device)[:, None]
        src = (order + 7919 * torch.arange(self.width, device=device)) * 2749 % 16_777_213
        src = (src.float() / 2**24).requires_grad_()

        def backward(maxima: Call) -> Call:
            return lambda: torch.autograd.grad(maxima(), src, upstream)[0]

        def stock() -> Tensor:
            lowest = upstream.new_full(upstream.shape, -1)
            return lowest.scatter_reduce(0, index[:, None].expand_as(src), src, "amax")

        def peers() -> dict[str, Call]:
            found = {"scatter": backward(stock), "inductor": backward(compiled(stock))}
            if importlib.util.find_spec("torch_scatter"):
                import torch_scatter

                found["torch_scatter"] = backward(
                    lambda: torch_scatter.scatter_max(src, index, 0, dim_size=nodes)[0]
                )
            return found

        return Workload(
            ours=backward(lambda: torch_tileops.scatter_max(src, narrow, 0, nodes)[0]),
            # Both passes read the index. The second `upstream` counts for the maxima's bytes.
            inputs=(src, narrow, narrow, upstream, upstream),
            expected=backward(stock),
            tolerance=0,
            peers=peers,
        )

    def propagate(self, share: float, device: torch.device) -> Workload:
        """Weighted messages along the edges, with a plan."""
        (targets, nodes), (sources, _) = self.draw(share, device), self.draw(share, device)
        features, weight = self.node_values(nodes, device), torch.rand(len(targets), device=device)
        plan = torch_tileops.plan(targets, nodes)

        def stock(x: Tensor) -> Tensor:
            return stock_scatter(
                x[sources.long()] * weight[:, None], targets.long(), 0, nodes, "sum"
            )

        def peers() -> dict[str, Call]:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that sparse tensors are in beta
                places = torch.stack([targets, sources])
                wide = torch.sparse_coo_tensor(places, weight, (nodes, nodes)).to_sparse_csr()
                narrow = wide.crow_indices().int(), wide.col_indices().int()
                matrix = torch.sparse_csr_tensor(*narrow, wide.values(), wide.shape)
            return {
                "sparse_csr": lambda: matrix @ features,
                "inductor": compiled(lambda: stock(features)),
            }

        return Workload(
            ours=lambda: torch_tileops.scatter(features, plan, src_index=sources, weight=weight),
            inputs=(features, targets, sources, weight),
            expected=lambda: stock(features.double()),
            tolerance=1e-5,
            peers=peers,
        )

    def softmax(self, share: float, device: torch.device) -> Workload:
        narrow, nodes = self.draw(share, device)
        scores = 4 * torch.rand(len(narrow), self.width, device=device)
        plan, wide = torch_tileops.plan(narrow, nodes), narrow.long()

        def stock(x: Tensor, index: Tensor) -> Tensor:
            terms = (x - stock_scatter(x, index, 0, nodes, "amax").index_select(0, index)).exp()
            return terms / stock_scatter(terms, index, 0, nodes, "sum").index_select(0, index)

        return Workload(
            ours=lambda: torch_tileops.scatter_softmax(scores, plan),
            inputs=(scores, narrow),
            expected=lambda: stock(scores.double(), wide),
            tolerance=1e-5,
            peers=lambda: {
                "scatter": lambda: stock(scores, wide),
                "inductor": compiled(lambda: stock(scores, narrow.long())),
            },
        )
