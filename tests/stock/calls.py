"""A call of each overridden op, on operands with random shapes and strides."""

import math
import random

import torch
import torch.nn.functional as F


class Operands:
    """`x` has `bins` along `dim`, where `src` has as many slices as `line` has elements."""

    def __init__(self, seed, device, dtype=torch.float32, index_type=torch.int64, scale=1):
        draw = self.draw = random.Random(seed)
        torch.manual_seed(seed)
        self.device, self.dtype = device, dtype
        shape = [draw.randint(1, 5) for _ in range(draw.randint(1, 3))] if scale == 1 else [0, 64]
        self.dim = draw.randrange(len(shape)) if scale == 1 else 0
        self.bins, length = draw.randint(1, 9) * math.isqrt(scale), draw.randint(20, 40) * scale
        shape[self.dim] = self.bins
        self.x = self.values(shape, scale == 1)
        shape[self.dim] = length
        self.src = self.values(shape, scale == 1)
        self.line = torch.randint(self.bins, (length,)).to(device, index_type)
        along = self.line.view(-1, *[1] * (len(shape) - self.dim - 1))
        self.expanded = along.expand(shape)
        smaller = [draw.randint(1, size) for size in shape]
        self.elements = torch.randint(self.bins, smaller).to(device, index_type)
        self.signed = self.line
        if index_type.is_signed:
            self.signed = self.line - self.bins * torch.randint(2, (length,)).to(device, index_type)
        self.before = (slice(None),) * self.dim

    def values(self, shape, is_strided=False):
        """Small whole numbers, so that extremes tie and half types add up without rounding."""
        order = self.draw.sample(range(len(shape)), len(shape))
        empty = torch.empty_permuted(shape, order if is_strided else sorted(order))
        values = empty.random_(-2, 3).to(self.device, self.dtype)
        return values.requires_grad_(self.dtype.is_floating_point)

    def out(self):
        return self.x.new_empty(0)


def _reduced(word, include_self):
    def scatter_reduce(a):
        return a.x.scatter_reduce(a.dim, a.expanded, a.src, word, include_self=include_self)

    def index_reduce(a):
        return a.x.clone().index_reduce_(a.dim, a.line, a.src, word, include_self=include_self)

    calls = [scatter_reduce] if word == "sum" else [scatter_reduce, index_reduce]
    return {f"{call.__name__}-{word}-{include_self}": call for call in calls}


def _put(a):
    return torch.ops.aten.index_put(a.x, [*[None] * a.dim, a.signed], a.src, True)


def _pairs(a):
    table = a.values([a.bins, a.bins, 3]).detach() + a.x.sum()
    parts = a.signed[:, None], a.line[:2]
    return table[parts], table.index_put(parts, table[0, 0], accumulate=True)


def _rows(tensor, a):
    return tensor.movedim(a.dim, 0).reshape(tensor.shape[a.dim], -1)


def _bags(mode):
    def call(a):
        weights = torch.arange(len(a.line)).to(a.x) % 3 if mode == "sum" else None
        offsets = torch.tensor([0, 4, 4, 8], device=a.device)
        options = {"mode": mode, "per_sample_weights": weights, "padding_idx": 0}
        return F.embedding_bag(a.line.long(), _rows(a.x, a), offsets, **options)

    return call


def _segments(word, initial=None):
    def call(a):
        lengths = a.line.long().bincount(minlength=a.bins + 1)
        options = {"offsets": F.pad(lengths.cumsum(0), (1, 0))} if initial else {"lengths": lengths}
        return torch.segment_reduce(_rows(a.src, a), word, **options, initial=initial)

    return call


def _into_out(call):
    return torch.no_grad()(lambda a: call(a, a.out()))


# Before a dash comes the op's name in a report.
CALLS = {
    "scatter_add-expanded": lambda a: a.x.scatter_add(a.dim, a.expanded, a.src),
    "scatter_add-in_place": lambda a: a.x.clone().scatter_add_(a.dim, a.expanded, a.src),
    "scatter_add-out": _into_out(
        lambda a, out: torch.scatter_add(a.x, a.dim, a.elements, a.src, out=out)
    ),
    "scatter-add": lambda a: a.x.detach().scatter(a.dim, a.expanded, a.src.detach(), reduce="add"),
    "scatter-number": lambda a: (
        a.x.detach().clone().scatter_(a.dim, a.elements, -1, reduce="multiply")
    ),
    **{
        name: call
        for word in ("sum", "mean", "amax", "amin")
        for include_self in (False, True)
        for name, call in _reduced(word, include_self).items()
    },
    "scatter_reduce-prod": lambda a: a.x.scatter_reduce(a.dim, a.expanded, a.src.sign(), "prod"),
    "index_add-alpha": lambda a: a.x.index_add(a.dim - a.x.dim(), a.line, a.src, alpha=-2),
    "index_add-in_place": lambda a: a.x.clone().index_add_(a.dim, a.line, a.src),
    "index_add-out": _into_out(lambda a, out: torch.index_add(a.x, a.dim, a.line, a.src, out=out)),
    "index_put-line": _put,
    "index_put-pairs": _pairs,
    "gather-elements": lambda a: a.x.gather(a.dim, a.elements),
    "gather-expanded": lambda a: a.x.gather(a.dim, a.expanded),
    "gather-out": _into_out(lambda a, out: torch.gather(a.x, a.dim, a.elements, out=out)),
    "index_select-line": lambda a: a.x.index_select(a.dim, a.line),
    "index_select-out": _into_out(lambda a, out: torch.index_select(a.x, a.dim, a.line, out=out)),
    "x[index]-signed": lambda a: a.x.contiguous()[(*a.before, a.signed)],
    "embedding backward-padded": lambda a: F.embedding(a.line[None], _rows(a.x, a), padding_idx=0),
    "embedding backward-scaled": lambda a: F.embedding(
        a.line, _rows(a.x, a), scale_grad_by_freq=True
    ),
    "embedding_bag backward-sum": _bags("sum"),
    "embedding_bag backward-mean": _bags("mean"),
    "segment_reduce-sum": _segments("sum"),
    "segment_reduce-mean": _segments("mean"),
    "segment_reduce-max": _segments("max"),
    "segment_reduce-initial": _segments("min", initial=-1),
    "bincount-plain": lambda a: a.expanded.long().flatten().bincount(minlength=5),
    "bincount-weighted": lambda a: a.line.long().bincount(_rows(a.src.detach(), a)[:, 0].float()),
    "histc-on_edges": lambda a: (a.src.detach().float() * 0.7).histc(40, -1.4, 1.4),
    "histc-own_range": lambda a: torch.randn(a.src.shape, device=a.device).histc(1000),
}


def with_gradients(call, a):
    results = call(a)
    results = results if isinstance(results, tuple) else (results,)
    if not results[0].requires_grad:
        return results
    gradients = [a.values(result.shape).detach() for result in results]
    found = torch.autograd.grad(results, (a.x, a.src), gradients, allow_unused=True)
    return *results, *(gradient for gradient in found if gradient is not None)
