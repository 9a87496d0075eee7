"""GCN and GAT layers that sort their graph once, and never store a message per edge.

They have the parameters of PyTorch Geometric's `GCNConv` and `GATConv`, under the same names, and
give the same results. They take a `Graph` where those take `edge_index`.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from torch_tileops import bincount, gather, plan, scatter, scatter_softmax


class Graph:
    """The edges of a [2, E] `edge_index`, with exactly one self-loop per node.

    Attributes:
        targets: The edges grouped by target node, for the forward pass.
        sources: The edges grouped by source node, for the backward pass.
        gcn_weight: Per edge, 1 / sqrt(degree of its source * degree of its target).
    """

    def __init__(
        self, edge_index: Tensor, num_nodes: int, dtype: torch.dtype = torch.float32
    ) -> None:
        if edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"edge_index must be [2, E], but is {list(edge_index.shape)}")
        nodes = torch.arange(num_nodes, dtype=torch.int32, device=edge_index.device)
        edges = gather(nodes, 0, (edge_index,))  # narrows to int32, and checks the range
        edges = torch.cat([edges[:, edges[0] != edges[1]], nodes.expand(2, -1)], 1)
        # Sort the edges by target, so that a forward pass reads their weights in sequence.
        sources, targets = gather(edges, 1, plan(edges[1], num_nodes).order)
        self.sources, self.targets = plan(sources, num_nodes), plan(targets, num_nodes)
        scale = bincount(self.targets).double().rsqrt()
        self.gcn_weight = (gather(scale, 0, sources) * gather(scale, 0, targets)).to(dtype)

    def propagate(self, x: Tensor, weight: Tensor) -> Tensor:
        """Each node's weighted sum of its sources' rows of `x`."""
        return scatter(x, self.targets, src_index=self.sources, weight=weight)


def _glorot(*shape: int) -> nn.Parameter:
    bound = (6 / (shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class _Layer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = nn.Linear(in_channels, out_channels, bias=False)
        self.lin.weight = _glorot(out_channels, in_channels)
        self.bias = nn.Parameter(torch.zeros(out_channels))


class FusedGCN(_Layer):
    """`GCNConv(in_channels, out_channels)`."""

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return graph.propagate(self.lin(x), graph.gcn_weight) + self.bias


class FusedGAT(_Layer):
    """`GATConv(in_channels, out_channels, heads, dropout=dropout)`.

    The heads lie side by side in the result. In training, `dropout` drops attention weights.
    """

    def __init__(
        self, in_channels: int, out_channels: int, heads: int = 1, dropout: float = 0
    ) -> None:
        super().__init__(in_channels, heads * out_channels)
        self.heads, self.dropout = heads, dropout
        self.att_src = _glorot(1, heads, out_channels)
        self.att_dst = _glorot(1, heads, out_channels)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        as_source, as_target = self._node_scores(x)
        scores = gather(as_source, 0, graph.sources) + gather(as_target, 0, graph.targets)
        attention = scatter_softmax(functional.leaky_relu(scores, 0.2), graph.targets)
        attention = functional.dropout(attention, self.dropout, self.training)
        features = self.lin(x).unflatten(1, (self.heads, -1))
        return graph.propagate(features, attention).flatten(1) + self.bias

    def _node_scores(self, x: Tensor) -> Tensor:
        """Each node's attention score as a source and as a target, as [2, N, heads].

        Multiplying the attention vectors into `lin`'s weight first saves passes over the features.
        """
        vectors = torch.cat([self.att_src, self.att_dst])
        weight = self.lin.weight.unflatten(0, (self.heads, -1))
        folded = torch.einsum("shc,hci->shi", vectors, weight)
        return torch.einsum("ni,shi->snh", x, folded).contiguous()


def communities(nodes: int, classes: int, degree: int) -> tuple[Tensor, Tensor, Tensor]:
    """Noisy features, edges that mostly stay within a class, and each node's class."""
    labels = torch.arange(nodes) % classes
    targets = torch.arange(nodes).repeat(degree)
    anyone = torch.randint(nodes, targets.shape)
    classmate = (targets + classes * anyone) % (nodes - nodes % classes)
    sources = torch.where(torch.rand(targets.shape) < 0.8, classmate, anyone)
    x = torch.randn(nodes, classes) + functional.one_hot(labels, classes)
    return x, torch.stack([sources, targets]), labels


def main() -> None:
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        x, edge_index, labels = communities(nodes=1000, classes=4, degree=10)
        models = {
            "GCN": nn.ModuleList([FusedGCN(4, 32), FusedGCN(32, 4)]),
            "GAT": nn.ModuleList([FusedGAT(4, 8, heads=4), FusedGAT(32, 4)]),
        }
    graph, known = Graph(edge_index, len(x)), 200
    for name, layers in models.items():
        optimizer = torch.optim.Adam(layers.parameters(), lr=0.02)
        for _ in range(40):
            logits = layers[1](layers[0](x, graph).relu(), graph)
            optimizer.zero_grad()
            functional.cross_entropy(logits[:known], labels[:known]).backward()
            optimizer.step()
        accuracy = (logits.argmax(1) == labels)[known:].float().mean()
        print(f"{name}: {accuracy:.0%} of the unlabelled nodes are right")


if __name__ == "__main__":
    main()
