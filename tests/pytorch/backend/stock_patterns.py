"""Stock PyTorch code, and what backend="tileops" makes of its scatters, forward ones first."""

from typing import NamedTuple

import torch

MESSAGES = "scatter with src_index"
WEIGHTED = "scatter with src_index and weight"


class Inputs(NamedTuple):
    nodes: torch.Tensor  # [N, 32]
    edges: torch.Tensor  # [E, 32]
    weight: torch.Tensor  # [E]
    narrow: torch.Tensor  # [E], int8
    index: torch.Tensor  # [E], int64
    signed: torch.Tensor  # [E], int64 with negatives

    @classmethod
    def draw(cls, device, edges=40, nodes=7):
        shapes = (nodes, 32), (edges, 32), (edges,)
        values = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
        narrow, index, signed = (torch.randint(nodes - 1, (edges,), device=device) for _ in "abc")
        return cls(*values, narrow.to(torch.int8), index, signed - 3)


def spread(index, like):
    return index.long().view(-1, 1).expand_as(like)


def zeros(a):
    return torch.zeros_like(a.nodes)


def heads(a):
    messages = torch.stack([a.nodes, a.nodes.sin()], 1)[a.index] * a.edges[:, :2, None]
    return messages.new_zeros(a.nodes.shape[0], 2, 32).index_add_(0, a.narrow.long(), messages)


def batched(a):
    index = torch.stack([a.narrow, a.narrow.flip(0)]).long()[..., None].expand(-1, -1, 32)
    base = a.nodes.new_zeros(2, *a.nodes.shape)
    return base.scatter_add(1, index, torch.stack([a.edges, -a.edges]))


def stock_mean(a):
    rows = a.nodes.index_select(0, a.index)
    return zeros(a).scatter_reduce(0, spread(a.narrow, rows), rows, "mean", include_self=False)


def at_depths(a, is_weighted):
    """Each node's row goes to several bins."""
    count = a.nodes.shape[0]
    rows = a.nodes[:, None]
    rows = a.edges[:count, :3, None] * rows if is_weighted else rows.expand(-1, 3, -1)
    return zeros(a).index_add(0, a.index[: 3 * count], rows.flatten(0, 1))


PATTERNS = {
    "weighted_depths": (lambda a: at_depths(a, True), [WEIGHTED]),
    "depths": (lambda a: at_depths(a, False), [MESSAGES]),
    "index_add": (lambda a: zeros(a).index_add_(0, a.narrow.long(), a.edges), ["scatter"]),
    "into_a_base": (lambda a: a.nodes.index_add(0, a.index, a.edges, alpha=2), ["scatter_reduce"]),
    "bfloat16": (
        lambda a: (
            a.nodes.round().bfloat16().index_add(0, a.index, a.edges.round().bfloat16(), alpha=2)
        ),
        ["scatter_reduce"],
    ),
    "last_dim": (
        lambda a: a.nodes.T.contiguous().index_add(-1, a.narrow.int(), a.edges.T),
        ["scatter_reduce"],
    ),
    "scatter_add": (
        lambda a: zeros(a).scatter_add(0, spread(a.narrow, a.edges), a.edges),
        ["scatter"],
    ),
    "batched": (batched, ["scatter"]),
    "per_element": (
        lambda a: zeros(a).scatter_add(0, a.edges.argsort(1) % 5, a.edges),
        ["scatter"],
    ),
    "smaller_index": (
        lambda a: zeros(a).scatter_add(0, a.index[:, None].expand(-1, 3), a.edges.detach()),
        ["scatter_reduce"],
    ),
    "lossy_cast": (
        lambda a: zeros(a).index_add(0, (a.index + 256).to(torch.uint8).long(), a.edges),
        ["scatter"],
    ),
    "amax": (
        lambda a: a.nodes.scatter_reduce(0, spread(a.narrow, a.edges), a.edges, "amax"),
        ["scatter_reduce", "scatter_reduce"],
    ),
    "amin_over_a_fill": (
        lambda a: torch.full_like(a.nodes, 0.5).index_reduce(
            0, a.index, a.edges.detach(), "amin", include_self=False
        ),
        ["scatter"],
    ),
    "amax_with_zero": (
        lambda a: zeros(a).index_reduce(0, a.index, a.nodes.detach()[a.signed] - 1, "amax"),
        ["scatter_reduce"],
    ),
    "prod": (
        lambda a: a.nodes.detach().scatter(
            0, spread(a.index, a.edges), a.edges.detach(), reduce="multiply"
        ),
        ["scatter_reduce"],
    ),
    "index_reduce_mean": (
        lambda a: a.nodes.detach().index_reduce(0, a.index, a.edges.detach(), "mean"),
        ["bincount", "scatter_reduce"],
    ),
    "degree": (
        lambda a: a.weight.new_zeros(20).scatter_add_(0, a.index, torch.ones_like(a.weight)),
        ["bincount"],
    ),
    "integers": (
        lambda a: a.index.new_ones(20).index_add(0, a.index, a.signed),
        ["scatter_reduce"],
    ),
    "index_put_wraps": (
        lambda a: a.nodes.index_put((a.signed,), a.edges, True),
        ["scatter_reduce"],
    ),
    "narrow_index_wraps": (
        lambda a: a.weight.new_zeros(300).index_put(((a.narrow - 3).long(),), a.weight, True),
        ["scatter"],
    ),
    "two_parts": (
        lambda a: zeros(a).index_put((a.signed, a.narrow.long()), a.weight, True),
        ["scatter"],
    ),
    "broadcast_values": (
        lambda a: zeros(a).index_put((a.signed.view(2, -1),), a.edges[0], True),
        ["scatter"],
    ),
    "look_up": (lambda a: a.nodes[:, a.signed], ["scatter"]),
    "embedding": (lambda a: torch.nn.functional.embedding(a.index, a.nodes, 1), ["scatter"]),
    "masked": (
        lambda a: torch.ops.aten._unsafe_masked_index_put_accumulate(
            a.nodes.detach(),
            a.index[:, None] > 1,
            [a.index - 99 * (a.index < 2)],
            a.nodes[:1].detach(),
        ),
        ["scatter_reduce"],
    ),
    "propagate": (lambda a: zeros(a).index_add(0, a.index, a.nodes[a.signed]), [MESSAGES] * 2),
    "residual": (
        lambda a: a.nodes.index_add(0, a.index, a.weight[:, None] * a.nodes[a.signed]),
        [WEIGHTED] * 2,
    ),
    "repeated_index": (
        lambda a: zeros(a).index_add(
            0, a.index, a.nodes.gather(0, a.narrow.long()[:, None].repeat(1, 32))
        ),
        [MESSAGES] * 2,
    ),
    "heads": (heads, [WEIGHTED] * 2),
    "mapped_rows": (
        lambda a: zeros(a).index_add(0, a.index, a.nodes[a.signed].tanh()),
        [MESSAGES, "scatter"],
    ),
    "two_look_ups": (
        lambda a: zeros(a).index_add(
            0, a.index, a.nodes.detach()[a.signed] - a.nodes.detach()[a.index]
        ),
        ["scatter"],
    ),
    "weight_per_element": (
        lambda a: zeros(a).index_add(0, a.index, a.nodes.detach()[a.signed] * a.edges),
        ["scatter"],
    ),
    "stock_mean": (stock_mean, [MESSAGES, "bincount", MESSAGES]),
}

LEFT_ALONE = {
    "a mask": lambda a: a.weight.detach().index_put((a.signed > 0,), a.weight.detach()[0], True),
    "neighbouring": lambda a: torch.ops.aten.index_put(
        a.nodes.new_zeros(7, 32, 7), [a.index, None, a.index], a.edges, True
    ),
    "integer mean": lambda a: a.narrow.scatter_reduce(0, a.index, a.narrow + 100, "mean"),
    "complex": lambda a: a.nodes.detach().cfloat().index_add(0, a.index, a.edges.detach().cfloat()),
}
