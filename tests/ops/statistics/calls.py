"""The statistics, called by name."""

import torch_tileops

NAMES = ["max", "min", "softmax", "log_softmax", "logsumexp", "var", "std"]


def run(name, src, index, dim, bins):
    result = getattr(torch_tileops, f"scatter_{name}")(src, index, dim, bins, out_of_range="skip")
    return result if isinstance(result, tuple) else (result,)
