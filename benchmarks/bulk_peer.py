"""A stand-in for the `index_add_` of PyTorch 2.13, which adds rows with `cp.reduce.async.bulk`.

It uses the same instruction, but is our own kernel, so its times are not PyTorch's.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .workload import Call

NAME = "bulk_stand_in"
_ELEMENTS = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.float16: "noftz.f16",
    torch.bfloat16: "noftz.bf16",
}
# The fastest of those tried on an H100. Short pieces need several lanes of a wave.
_WAVES, _LONGEST_PIECE, _BYTES_OF_A_WAVE = 4, 2048, 256


@functools.cache
def _kernel(dtype: torch.dtype) -> Any:
    source = Path(__file__).with_suffix(".cu").read_text()
    return torch.cuda._compile_kernel(f'#define ELEMENT "{_ELEMENTS[dtype]}"\n{source}', "add_rows")


def _add_rows(target: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    row_bytes = rows[0].nbytes
    piece = min(row_bytes, _LONGEST_PIECE)
    lanes = max(_BYTES_OF_A_WAVE // piece, 1)
    owners = _WAVES * lanes
    pieces = len(rows) * -(-row_bytes // piece)
    _kernel(rows.dtype)(
        grid=(-(-pieces // owners), 1, 1),
        block=(32 * _WAVES, 1, 1),
        args=[target, index, rows, len(rows), row_bytes, piece, lanes],
        shared_mem=owners * (piece + 8),
    )
    return target


def bulk_peers(target: Callable[[], Tensor], index: Tensor, rows: Tensor) -> dict[str, Call]:
    """Nothing unless the instruction can add these rows, by a 1-D int64 index."""
    has_instruction = rows.is_cuda and torch.cuda.get_device_capability(rows.device) >= (9, 0)
    if not has_instruction or torch.version.hip or rows.dtype not in _ELEMENTS:
        return {}
    if rows[0].nbytes % 16 != 0:
        return {}
    return {NAME: lambda: _add_rows(target(), index, rows)}
