"""The forms of a call with src_index and weight, and its result from stored messages."""

import torch

from tests.support import reference
from tests.support.reference import random_index, random_values
from torch_tileops import scatter

# The shape of src, dim, the parts of src_index, and the axes of weight after its first.
FORMS = {
    "scalars": ((6,), 0, 1, ()),
    "rows": ((6, 8), 0, 1, ()),
    "heads": ((6, 2, 4), 0, 1, (2,)),
    "elements": ((6, 4), 0, 1, (4,)),
    "middle": ((2, 6, 3, 2), -3, 1, (3,)),
    "last": ((3, 6), 1, 1, ()),
    "pairs": ((2, 3, 4, 4), 1, 2, ()),
    "channels": ((6, 2, 4), 0, 1, (1, 4)),
    "unit_column": ((6, 2, 4), 0, 1, (2, 1)),
    "no_weight": ((6, 4), 0, 1, None),
    "own_slices": ((None, 2, 4), 0, 0, (2,)),
}


def make(form, device, edges, dtype=torch.float64):
    shape, dim, parts, heads = FORMS[form]
    src = random_values([size or edges for size in shape], dtype, device)
    sizes = src.shape[dim:][:parts]
    sources = tuple(random_index((edges,), -1, n + 1, torch.int8, device) for n in sizes)
    index = random_index((edges,), -1, 4, torch.int16, device)
    weight = None if heads is None else torch.randn(edges, *heads, device=device).double()
    return src, index, dim, (sources if parts > 1 else sources[0]) if parts else None, weight


def messages_of(src, index, dim, sources, weight):
    """The messages, and an index that leaves out those with a bad source."""
    dim %= src.dim()
    wide = torch.float64 if src.is_floating_point() else src.dtype
    messages, index = src.to(wide), index.cpu()
    if sources is not None:
        parts = sources if isinstance(sources, tuple) else (sources,)
        messages = reference.gather(messages, dim, parts)
        has_source = reference.gather(torch.ones(src.shape[dim:][: len(parts)]), 0, parts) > 0
        index = torch.where(has_source, index, -1)
    if weight is not None:
        trailing = messages.dim() - dim - weight.dim()
        messages = messages.cpu() * weight.cpu().double()[(..., *[None] * trailing)]
    return messages, index


def stored(src, index, dim, sources, weight, reduce, dtype=None):
    messages, index = messages_of(src, index, dim, sources, weight)
    return reference.scatter(messages, index, dim % src.dim(), 5, reduce, 1).to(dtype or src.dtype)


def fused(src, index, dim, sources, weight, reduce, **options):
    options |= {"src_index": sources, "weight": weight, "fill_value": 1, "out_of_range": "skip"}
    return scatter(src, index, dim, 5, reduce, **options)
