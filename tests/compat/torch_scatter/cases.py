"""Seeded calls of each torch_scatter function, and what they should give, from dense masks."""

import itertools
import math
from dataclasses import dataclass, replace

import torch

from torch_tileops.compat import torch_scatter as ours

NAMES = [name for name in ours.__all__ if name != "__version__"]
ENTRIES, BINS = 9, 5

# The shape of src, the shape of index, and dim.
SCATTERS = [
    ((9,), (9,), -1),
    ((9, 3), (9,), 0),
    ((3, 9), (9,), -1),
    ((2, 9, 3), (9,), 1),
    ((2, 9, 3), (2, 9), -2),
    ((2, 9, 3), (1, 9), 1),
    ((2, 9, 3), (2, 9, 3), 1),
    ((2, 9, 3), (1, 9, 3), 1),
    ((9, 3), (9, 1), 0),
    ((9, 2, 3), (9, 2), 0),
    ((2, 2, 9, 3), (2, 1, 9), 2),
]
# The axes before dim, those of index or indptr before dim, and the axes after dim.
SEGMENTS = [
    ((), (), ()),
    ((), (), (3,)),
    ((3,), (3,), ()),
    ((2,), (2,), (3,)),
    ((2, 3), (1, 1), (2,)),
    ((2, 3), (1, 3), (2,)),
]


@dataclass(frozen=True)
class Case:
    name: str
    src: torch.Tensor
    index: torch.Tensor  # or indptr
    dim: int
    options: dict
    out: torch.Tensor | None = None

    @property
    def kind(self):
        """The reduction, or "gather"."""
        words = self.name.removeprefix("scatter").removeprefix("segment").strip("_")
        kind = words.removesuffix("coo").removesuffix("csr").strip("_") or self.options["reduce"]
        return "sum" if kind == "add" else kind

    def __str__(self):
        shapes = f"{self.src.dtype} {list(self.src.shape)} by {list(self.index.shape)}"
        return f"{self.name}: {shapes}, {self.options}, out: {self.out is not None}"

    def run(self, function, differentiate=True):
        """The results, `out` afterwards, and the gradient of src."""
        src = self.src.clone().requires_grad_(differentiate and self.src.is_floating_point())
        out = {} if self.out is None else {"out": self.out.clone()}
        results = function(src, self.index, **self.options, **out)
        values, *arg = results if isinstance(results, tuple) else [results]
        found = {"values": values, "arg": arg, **out}
        if src.requires_grad:
            upstream = torch.arange(values.numel()).cos().view(values.shape).to(values)
            (found["gradient"],) = torch.autograd.grad(values, src, upstream)
        return found


def assert_agree(case, found, expected, **tolerance):
    torch.testing.assert_close(found, expected, msg=lambda text: f"{case}\n{text}", **tolerance)


def _values(shape, dtype, device, odd=True):
    """No zeros and no ties, within src (odd) or with out (even)."""
    count = math.prod(shape)
    numbers = (torch.randperm(count) - count // 2) * 4 + (1 if odd else 2)
    numbers = numbers.double() / count if dtype.is_floating_point else numbers
    return numbers.view(shape).to(device, dtype)


def _index(shape, device):
    return torch.tensor([0, 2, 3], device=device)[torch.randint(3, shape)]  # 1 and 4 stay empty


def _layouts(name, dtype, device):
    if name.startswith("scatter"):
        for shape, index_shape, dim in SCATTERS:
            options = {} if dim == -1 else {"dim": dim}
            src = _values(shape, dtype, device)
            yield Case(name, src, _index(index_shape, device), dim % len(shape), options)
        return
    for batch, index_batch, rest in SEGMENTS:
        index = _index((*index_batch, ENTRIES), device).sort().values
        if name.endswith("csr"):
            index = (index[..., None] < torch.arange(BINS + 1, device=device)).sum(-2)
        src = _values(
            (*batch, BINS if name.startswith("gather") else ENTRIES, *rest), dtype, device
        )
        yield Case(name, src, index, len(batch), {})


def _variants(name):
    if name in ("scatter", "segment_coo", "segment_csr"):
        reductions = ["sum", "add", "mean", "min", "max"] + ["mul"] * (name == "scatter")
        return [{"reduce": reduce} for reduce in reductions]
    return [{}, {"unbiased": False}] if name == "scatter_std" else [{}]


def cases(name, device, dtypes=(torch.float64, torch.int64)):
    """Every layout and option, with an inferred size, a given one, and `out`."""
    for dtype, options in itertools.product(dtypes, _variants(name)):
        if not dtype.is_floating_point and name in ours.composite.__all__:
            continue
        for case in _layouts(name, dtype, device):
            case = replace(case, options=case.options | options)
            yield case
            if not name.startswith("gather") and not name.endswith("csr"):
                yield replace(case, options=case.options | {"dim_size": BINS})
            if "softmax" not in name:
                shape = list(case.src.shape)
                shape[case.dim] = ENTRIES if name.startswith("gather") else BINS
                out = _values(shape, dtype, device, odd=False)
                yield replace(case, out=out.abs() if name == "scatter_std" else out)


def _membership(case, bins):
    """Whether each entry is in each bin: src's other axes, then [bins, entries]."""
    index, rank = case.index, case.src.dim()
    if index.dim() == 1:
        index = index[(None,) * case.dim]
    index = index[(...,) + (None,) * (rank - index.dim())].movedim(case.dim, -1)
    if case.name.endswith("csr"):
        position = torch.arange(ENTRIES, device=index.device)
        return (index[..., :-1, None] <= position) & (position < index[..., 1:, None])
    return index[..., None, :] == torch.arange(bins, device=index.device)[:, None]


def _reduce(case, x, member, start):
    """Over the last axis. `start` is what `out` brings, or None."""
    count = member.sum(-1)
    total = (x * member).sum(-1) + (0 if start is None else start)
    terms = (x.exp() * member).sum(-1) + (0 if start is None else start.exp())
    match case.kind:
        case "sum":
            return [total]
        case "mul":
            return [x.where(member, 1).prod(-1) * (1 if start is None else start)]
        case "mean":
            floors = case.name.startswith("scatter") or (case.name.endswith("coo") and x.is_cuda)
            rounding = None if x.is_floating_point() else "floor" if floors else "trunc"
            return [total.div(count.clamp_min(1), rounding_mode=rounding)]
        case "min" | "max":
            sign = 1 if case.kind == "max" else -1
            best, arg = (sign * x).where(member, -9999).max(-1)
            won = best > (-9999 if start is None else sign * start)
            return [
                (sign * best).where(won, 0 if start is None else start),
                arg.where(won, ENTRIES),
            ]
        case "logsumexp":
            return [terms.where(terms > 0, 1).log()]
        case "softmax" | "log_softmax":
            shares = x.exp().squeeze(-2) / (terms[..., None] * member).sum(-2)
            return [shares if case.kind == "softmax" else shares.log()]
        case "std":
            mean = (x * member).sum(-1) / count.clamp_min(1)
            squares = ((x - mean[..., None]) * member).square().sum(-1)
            squares = squares + (0 if start is None else start)
            variance = squares / (count - int(case.options.get("unbiased", True))).clamp_min(1)
            return [variance.where(variance > 0, 1).sqrt() * (variance > 0)]


def plain(case):
    """A function that does what `case` asks, without any scatter or gather."""

    def function(src, index, out=None, dim_size=None, **_):
        x = src.movedim(case.dim, -1)
        is_inferred = out is None and dim_size is None and case.kind != "gather"
        member = _membership(case, int(index.max()) + 1 if is_inferred else BINS)
        if case.kind == "gather":
            results = [(x[..., None] * member).sum(-2)]
        else:
            accumulates = out is not None and not case.name.endswith("csr")
            start = out.movedim(case.dim, -1).clone() if accumulates else None
            results = _reduce(case, x[..., None, :], member, start)
        values, *arg = (result.movedim(-1, case.dim) for result in results)
        values = values if out is None else out.copy_(values)
        return (values, *arg) if "reduce" not in case.options else values

    return function


def tensors(device, *lists):
    return [torch.tensor(values, device=device) for values in lists]
