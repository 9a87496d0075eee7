"""No data makes a call ten times slower. `python -m benchmarks.cliffs` runs many more calls."""

import pytest

from benchmarks.cliffs import LIMIT, kinds, slowdowns

KINDS = {kind.name: kind for kind in kinds()}
NAMES = [
    "prod of float32 [32768, 24] into 65536",
    "sum of float32 [32768, 24] into 65536",
    "sum of float32 [33554432] into 25000",
    "sum of float32 [8388608, 3] into 131072",
    "atomic_add of int16 [8388608] into 1048576",
    "atomic_cas of int32 [8388608] into 1048576",
    "tile_atomic_add, step 16, of int16 [4096, 16, 16] into 4096",
    "tile_atomic_add, step 16, of bfloat16 [4096, 16, 16] into 4096",
]


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("name", NAMES)
def test_hostile_data(device, name):
    _, found = slowdowns(KINDS[name], 1, device)
    assert {pattern: ratio for pattern, ratio in found.items() if ratio > LIMIT} == {}
