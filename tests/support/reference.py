"""What the ops should give, in plain NumPy at 64 bits. It shares nothing with the kernels."""

import numpy as np
import torch

INDEX_TYPES = [
    torch.int8,
    torch.uint8,
    torch.int16,
    torch.uint16,
    torch.int32,
    torch.uint32,
    torch.int64,
]
FLOAT_TYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGER_TYPES = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
VALUE_TYPES = [*FLOAT_TYPES, *INTEGER_TYPES, torch.bool, torch.complex64, torch.complex128]
REDUCTIONS = ["sum", "mean", "prod", "amax", "amin"]
# What scatter_reduce takes as (reduce, include_self).
MODES = [(reduce, own) for reduce in REDUCTIONS for own in (True, False)]
MODES += [("sub", True), ("div", True)]

_TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float64: 1e-11}


def takes(reduce, dtype):
    if dtype.is_complex:
        return reduce in ("sum", "mean", "prod", "sub")
    if reduce == "div":
        return dtype.is_floating_point
    return dtype != torch.bool or reduce not in ("mean", "sub")


def short_name(value):
    return str(value).removeprefix("torch.")


def random_values(shape, dtype, device, reduce="sum"):
    """Values whose products stay finite, and whose integer sums wrap."""
    if dtype == torch.bool:
        return (torch.rand(shape) < (0.9 if reduce in ("prod", "amin") else 0.1)).to(device)
    if dtype in INTEGER_TYPES:
        info = torch.iinfo(dtype)
        values = torch.randint(info.min, info.max, shape, dtype=dtype)
        return (values | 1 if reduce == "prod" else values).to(device)
    values = torch.randn(shape, dtype=torch.complex128 if dtype.is_complex else torch.float64)
    if reduce in ("prod", "div"):
        values = values.sgn() * (values.flip(-1) / 50).exp()
    return values.to(device, dtype)


def random_index(shape, low, high, dtype, device):
    info = torch.iinfo(dtype)
    index = torch.randint(max(low, info.min), min(high, info.max + 1, 2**62), shape)
    return index.to(dtype).to(device)


def _wide(tensor):
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if tensor.is_complex():
        return tensor.to(torch.complex128).numpy()
    return tensor.to(torch.float64 if tensor.is_floating_point() else torch.int64).numpy()


def _spread(index, dim, rank):
    """The index's parts with all the entries' axes, and how many of those axes they replace."""
    if isinstance(index, tuple):
        parts = np.broadcast_arrays(*map(_wide, index))
        axes = parts[0].ndim
        return [p.reshape((1,) * dim + p.shape + (1,) * (rank - dim - axes)) for p in parts], axes
    part = _wide(index)
    leading = dim if part.ndim == 1 else 0
    return [part.reshape((1,) * leading + part.shape + (1,) * (rank - leading - part.ndim))], 1


def _places(shape, parts, dim, axes, target_shape):
    """Which entries have a bin, and the target's coordinates of those that do."""
    own = list(np.indices(shape, sparse=True))
    coordinates = [np.broadcast_to(c, shape) for c in own[:dim] + parts + own[dim + axes :]]
    kept = np.ones(shape, bool)
    for coordinate, size in zip(coordinates, target_shape, strict=True):
        kept &= (coordinate >= 0) & (coordinate < size)
    return kept, tuple(coordinate[kept] for coordinate in coordinates)


def _reduce_into(target, values, places, reduce, include_self):
    # A mean's sum must not wrap, and Python's integers never do.
    is_exact = reduce == "mean" and target.dtype == np.int64
    result = target.astype(object if is_exact else target.dtype)
    values = values.astype(object) if is_exact else values
    if not include_self:
        result[places] = {"sum": 0, "mean": 0, "prod": 1}.get(reduce, values)
    operations = {"prod": np.multiply, "amax": np.maximum, "amin": np.minimum}
    operations |= {"sum": np.add, "mean": np.add, "sub": np.subtract, "div": np.divide}
    with np.errstate(all="ignore"):
        operations[reduce].at(result, places, values)
        if reduce != "mean":
            return result
        counts = np.zeros(target.shape, np.int64)
        np.add.at(counts, places, 1)
        counts = np.maximum(counts + include_self, 1)
        return (result // counts).astype(np.int64) if is_exact else result / counts


def scatter(src, index, dim, dim_size, reduce="sum", fill_value=None, dtype=None):
    dim, dtype = dim % max(src.dim(), 1), dtype or src.dtype
    parts, axes = _spread(index, dim, src.dim())
    values, *parts = np.broadcast_arrays(_wide(src), *parts)
    sizes = dim_size if isinstance(dim_size, tuple) else (dim_size,)
    shape = values.shape[:dim] + sizes + values.shape[dim + axes :]
    fill_value = int(reduce == "prod") if fill_value is None else fill_value
    target = _wide(torch.full(shape, fill_value, dtype=dtype))
    kept, places = _places(values.shape, parts, dim, axes, shape)
    result = _reduce_into(target, values[kept].astype(target.dtype), places, reduce, False)
    return torch.from_numpy(result).to(dtype)


def _entries(input, dim, index):
    if isinstance(index, tuple):
        common = torch.broadcast_shapes(*(part.shape for part in index))
        return input.shape[:dim] + common + input.shape[dim + len(index) :]
    if index.dim() == input.dim():
        return index.shape
    return input.shape[:dim] + index.shape[-1:] + input.shape[dim + 1 :]


def _places_in(input, dim, index):
    dim %= input.dim()
    shape = tuple(_entries(input, dim, index))
    parts, axes = _spread(index, dim, len(shape))
    return _places(shape, parts, dim, axes, input.shape)


def scatter_reduce(input, dim, index, src, reduce, include_self=True):
    kept, places = _places_in(input, dim, index)
    values = _wide(src)[(*map(slice, kept.shape), ...)][kept]
    result = _reduce_into(_wide(input), values, places, reduce, include_self)
    return torch.from_numpy(result).to(input.dtype)


def gather(input, dim, index, fill_value=0):
    kept, places = _places_in(input, dim, index)
    result = _wide(torch.full(kept.shape, fill_value, dtype=input.dtype))
    result[kept] = _wide(input)[places]
    return torch.from_numpy(result).to(input.dtype)


def bincount(index, dim_size):
    parts = index if isinstance(index, tuple) else (index,)
    ones = torch.ones(torch.broadcast_shapes(*(part.shape for part in parts)), dtype=torch.int64)
    return scatter(ones, parts, 0, dim_size)


def _of_one_bin(name, x, positions):
    if name in ("max", "min"):
        best = getattr(np, f"arg{name}")(x)
        return x[best], positions[best]
    if name in ("var", "std"):
        return (getattr(np, name)(x, ddof=1) if len(x) > 1 else 0,)
    with np.errstate(invalid="ignore"):
        total = np.logaddexp.reduce(x)
        return ({"softmax": np.exp(x - total), "log_softmax": x - total, "logsumexp": total}[name],)


def statistic(name, src, index, dim, dim_size):
    """The results of scatter_{name}, as a tuple."""
    dim %= src.dim()
    parts, axes = _spread(index, dim, src.dim())
    values, *parts = np.broadcast_arrays(_wide(src), *parts)
    sizes = dim_size if isinstance(dim_size, tuple) else (dim_size,)
    shape = values.shape[:dim] + sizes + values.shape[dim + axes :]
    kept, places = _places(values.shape, parts, dim, axes, shape)
    members = {}
    for entry, place in zip(np.argwhere(kept), zip(*places, strict=True), strict=True):
        members.setdefault(place, []).append(entry)

    is_per_entry = "softmax" in name
    empty = -np.inf if name.startswith("log") else 0
    results = [np.full(values.shape if is_per_entry else shape, empty, values.dtype)]
    results += [np.full(shape, -1)] if name in ("max", "min") else []
    for place, entries in members.items():
        at = tuple(np.transpose(entries))
        positions = np.ravel_multi_index(at[dim : dim + axes], values.shape[dim : dim + axes])
        found = _of_one_bin(name, values[at], np.atleast_1d(positions))
        for result, value in zip(results, found, strict=True):
            result[at if is_per_entry else place] = value
    return torch.from_numpy(results[0]).to(src.dtype), *map(torch.from_numpy, results[1:])


def assert_matches(actual, expected, exact=False):
    """Floats may be off by their type's rounding, relative to the largest finite value."""
    tolerance = 0.0
    scale = 0.0
    if not exact and (expected.is_floating_point() or expected.is_complex()):
        tolerance = _TOLERANCES.get(expected.dtype.to_real(), 2e-5)
        finite = expected.abs().nan_to_num_(0, 0)
        scale = min(float(finite.max()), 1e3) if finite.numel() else 0.0
    torch.testing.assert_close(
        actual.cpu(), expected, rtol=tolerance, atol=min(tolerance, 2e-5) * scale, equal_nan=True
    )
