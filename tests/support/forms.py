"""Every form that an index can take, as shapes."""

from typing import NamedTuple

import torch

from tests.support.reference import random_index


class Form(NamedTuple):
    src: tuple
    index: tuple | list  # a list holds the shapes of a tuple's parts
    dim: int
    bins: int | tuple
    target: tuple

    def make_index(self, device, dtype=torch.int8, with_bad=False):
        def part(shape, size):
            return random_index(shape, -with_bad, size + with_bad, dtype, device)

        if isinstance(self.index, list):
            return tuple(map(part, self.index, self.bins))
        return part(self.index, self.bins)


COMMON = {
    "flat": Form((11,), (11,), 0, 4, (4,)),
    "rows": Form((7, 3), (7,), 0, 4, (4, 3)),
    "middle": Form((2, 7, 3), (7,), 1, 4, (2, 4, 3)),
    "last": Form((3, 7), (7,), -1, 4, (3, 4)),
    "batched": Form((2, 6, 3), (2, 6), 1, 4, (2, 4, 3)),
    "elements": Form((6, 3), (6, 3), 0, 4, (4, 3)),
    "elements_last": Form((2, 2, 6), (2, 2, 6), 2, 4, (2, 2, 4)),
    "pair": Form((9, 2), [(9,), (9,)], 0, (3, 2), (3, 2, 2)),
    "image": Form((3, 4, 2), [(3, 4)], 0, (5,), (5, 2)),
    "grid": Form((2, 3, 4), [(3, 1), (4,)], 1, (2, 3), (2, 2, 3)),
    "scalar_tuple": Form((3,), [(), ()], 0, (2, 2), (2, 2, 3)),
}
SCATTER = COMMON | {
    "broadcast": Form((6, 1, 2), (6, 3, 1), 0, 4, (4, 3, 2)),
    "broadcast_src": Form((1, 3), (6, 1), 0, 4, (4, 3)),
}
SCATTER_REDUCE = COMMON | {
    "smaller": Form((7, 4), (5, 2), 0, 4, (4, 3)),
    "narrowest": Form((7, 2), (5, 1), 0, 4, (4, 3)),
    "shorter": Form((9,), (6,), 0, 4, (4,)),
}
