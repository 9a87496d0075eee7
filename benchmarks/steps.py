"""Whole jobs that are differentiated: a forward pass, and a gradient for every float operand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from torch_tileops import Reduce, gather, gather_dot, plan, plan_from_offsets, scatter

from .data import draw_index
from .peers import compiled, stock_scatter
from .workload import Call, Workload

Forward = Callable[..., Tensor]


def training_step(
    operands: Sequence[Tensor],
    ours: Forward,
    stock: Forward,
    also_read: Sequence[Tensor],
    **other_peers: Forward,
) -> Workload:
    """Each forward pass takes the operands. `also_read` is all that the floor counts beside the
    result, its gradient and theirs."""
    with torch.no_grad():
        upstream = torch.rand_like(ours(*operands))

    def step(forward: Forward, dtype: torch.dtype | None = None) -> Call:
        leaves = [each.detach().to(dtype).requires_grad_() for each in operands]

        def run() -> tuple[Tensor, ...]:
            result = forward(*leaves)
            return result.detach(), *torch.autograd.grad(result, leaves, upstream.to(result.dtype))

        return run

    def peers() -> dict[str, Call]:
        forwards = {"scatter": stock, "inductor": compiled(stock), **other_peers}
        return {name: step(forward) for name, forward in forwards.items()}

    return Workload(
        ours=step(ours),
        inputs=(upstream, *also_read),
        expected=lambda: step(stock, torch.float64)(),
        tolerance=4e-3 if upstream.dtype == torch.bfloat16 else 1e-5,
        peers=peers,
    )


def _scaled(size: int, share: float) -> int:
    return max(int(size * share), 2)


def _sum_rows(rows: Tensor, index: Tensor, bins: int) -> Tensor:
    return rows.new_zeros(bins, *rows.shape[1:]).index_add(0, index, rows)


@dataclass(frozen=True)
class Experts:
    """Each bfloat16 token has `copies` rows, in any order."""

    tokens: int
    width: int
    copies: int

    def _draw(self, share: float, device: torch.device) -> tuple[int, Tensor, Tensor]:
        tokens = _scaled(self.tokens, share)
        index = draw_index("even", [tokens * self.copies], tokens, device)
        return tokens, index, index.int()

    def dispatch(self, share: float, device: torch.device) -> Workload:
        tokens, index, narrow = self._draw(share, device)
        x = torch.rand(tokens, self.width, device=device).bfloat16()
        return training_step(
            [x],
            lambda x: gather(x, 0, narrow),
            lambda x: x.index_select(0, index),
            [x],
            embedding=lambda x: functional.embedding(index, x),
            indexing=lambda x: x[index],
        )

    def combine(self, share: float, device: torch.device) -> Workload:
        tokens, index, narrow = self._draw(share, device)
        x = torch.rand(len(index), self.width, device=device).bfloat16()

        def by_token(x: Tensor, weight: Tensor) -> Tensor:
            """All tokens have as many rows, so a sort turns the scatter into a dense sum."""
            order = narrow.argsort()
            rows = functional.embedding(order, x) * weight[order, None]
            return rows.view(tokens, self.copies, -1).sum(1).to(x.dtype)

        return training_step(
            [x, torch.rand(len(index), device=device)],
            lambda x, weight: scatter(x, narrow, 0, tokens, weight=weight),
            lambda x, weight: _sum_rows((x * weight[:, None]).to(x.dtype), index, tokens),
            [x, x],
            sort=by_token,
            inductor_sort=compiled(by_token),
        )


@dataclass(frozen=True)
class Bags:
    """Each bag is a weighted sum of `each` rows of a table, whose gradient is dense."""

    bags: int
    each: int
    rows: int
    width: int
    skew: str
    learns_weights: bool

    def __call__(self, share: float, device: torch.device) -> Workload:
        bags, rows = _scaled(self.bags, share), _scaled(self.rows, share)
        index = draw_index(self.skew, [bags, self.each], rows, device)
        narrow, fixed = index.flatten().int(), torch.rand(index.shape, device=device)
        table = torch.rand(rows, self.width, device=device)
        # The peers know where each bag begins too, from the shape of the index.
        segments = plan_from_offsets(torch.arange(bags + 1, device=device) * self.each, len(narrow))

        def ours(table: Tensor, weight: Tensor = fixed) -> Tensor:
            return scatter(table, segments, src_index=narrow, weight=weight.flatten())

        def stock(table: Tensor, weight: Tensor = fixed) -> Tensor:
            picked = table.index_select(0, index.flatten()).view(*index.shape, -1)
            return (picked * weight[..., None]).sum(1)

        def as_bags(table: Tensor, weight: Tensor = fixed) -> Tensor:
            return functional.embedding_bag(index, table, mode="sum", per_sample_weights=weight)

        operands = [table, fixed] if self.learns_weights else [table]
        read = [table[: len(narrow.unique())], narrow, narrow, fixed, fixed]
        return training_step(operands, ours, stock, read, embedding_bag=as_bags)


@dataclass(frozen=True)
class Messages:
    """Rows of shape `row` go along the edges of a graph, with a plan for each direction.

    A weight has the first `weighted_axes` of a row, or there is none.
    """

    nodes: int
    edges: int
    row: tuple[int, ...]
    skew: str = "graph"
    weighted_axes: int | None = None
    reduce: Reduce = "sum"

    def _draw(self, share: float, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        nodes, edges = _scaled(self.nodes, share), _scaled(self.edges, share)
        sources, targets = (draw_index(self.skew, [edges], nodes, device) for _ in range(2))
        return torch.rand(nodes, *self.row, device=device), sources, targets

    def __call__(self, share: float, device: torch.device) -> Workload:
        x, sources, targets = self._draw(share, device)
        plans = [plan(index.int(), len(x)) for index in (sources, targets)]
        operands = [x]
        if self.weighted_axes is not None:
            operands += [torch.rand(len(sources), *self.row[: self.weighted_axes], device=device)]

        def ours(x: Tensor, weight: Tensor | None = None) -> Tensor:
            return scatter(x, plans[1], reduce=self.reduce, src_index=plans[0], weight=weight)

        def stock(x: Tensor, weight: Tensor | None = None) -> Tensor:
            rows = x.index_select(0, sources)
            if weight is not None:
                rows = rows * weight[(..., *[None] * (rows.dim() - weight.dim()))]
            return stock_scatter(rows, targets, 0, len(x), self.reduce)

        return training_step(operands, ours, stock, [*operands, *operands, sources, targets])

    def scores(self, share: float, device: torch.device) -> Workload:
        x, sources, targets = self._draw(share, device)
        plans = [plan(index.int(), len(x)) for index in (sources, targets)]
        return training_step(
            [x, torch.rand_like(x)],
            lambda a, b: gather_dot(a, plans[0], b, plans[1]),
            lambda a, b: (a.index_select(0, sources) * b.index_select(0, targets)).sum(-1),
            [x] * 4 + [sources, targets],
        )


def bev_pool(share: float, device: torch.device) -> Workload:
    """Each pixel's features go, at 118 weighted depths, into the cells of a bird's-eye view."""
    pixels, depths, cells = _scaled(16_896, share), 118, _scaled(129_600, share)
    index = draw_index("graph", [pixels * depths], cells, device)
    narrow = index.int()
    sources = torch.arange(pixels, device=device).int().repeat_interleave(depths)
    x, weight = torch.rand(pixels, 80, device=device), torch.rand(pixels, depths, device=device)
    return training_step(
        [x, weight],
        lambda x, weight: scatter(x, narrow, 0, cells, src_index=sources, weight=weight.flatten()),
        lambda x, weight: _sum_rows((x[:, None] * weight[..., None]).flatten(0, 1), index, cells),
        [x, x, weight, weight, narrow, narrow],
    )
