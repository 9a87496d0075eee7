"""The element types of the kernels in tests/kernels, numbered as run.h numbers them."""

import torch

INTEGERS = [getattr(torch, f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
ALL = INTEGERS + FLOATS


def wrapped(value, dtype):
    info = torch.iinfo(dtype)
    return (value - info.min) % 2**info.bits + info.min
