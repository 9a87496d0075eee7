"""Indices that crowd their bins in different ways."""

import torch


def skewed_index(skew, shape, bins, device):
    index = torch.randint(bins, shape)
    if skew == "zipf":
        index = (bins ** torch.rand(shape) ** 2 - 1).long() * 7919 % bins
    elif skew == "one_bin":
        index.fill_(bins - 1)
    elif skew == "sorted":
        index = index.flatten().sort().values.view(shape)
    elif skew == "half_bad":
        index = torch.randint(-bins // 2, bins + bins // 2, shape)
    return index.to(device, torch.int16 if bins < 20_000 else torch.int32)
