"""The device library's wave primitives, through the kernels in tests/kernels."""

import itertools

import pytest
import torch

from tests.support import emulation

pytestmark = pytest.mark.sanitized

THREADS = 128
on_gpus = pytest.mark.backends("cuda", "wave32", "wave64")


@pytest.fixture
def width(backend, device):
    if backend == "cuda":
        return torch.cuda.get_device_properties(device).warp_size
    return emulation.MACHINES[backend][1]


@on_gpus
@pytest.mark.parametrize("first_lane", [0, 1, 20, -1])
@pytest.mark.parametrize("size", ["int32", 1, 3, 4, 6, 8, 13, 32])
def test_read_first_lane(call, device, width, size, first_lane):
    first_lane %= width
    shape = (THREADS // width, width, 4 if size == "int32" else size)
    values = torch.randint(1, 256, shape, dtype=torch.uint8, device=device)
    active = torch.rand(shape[:2], device=device) < 0.7
    active[:, :first_lane], active[:, first_lane] = False, True
    results = torch.zeros_like(values)
    call("read_first_lane", 0 if size == "int32" else size, THREADS, values, active, results)
    assert torch.equal(results, values[:, first_lane, None] * active[..., None])


@on_gpus
def test_ballot_shuffle_reduce_and_scan(call, device, width):
    values = torch.randint(2**40, (THREADS,), device=device)
    results = torch.zeros(THREADS, 8, dtype=torch.int64, device=device)
    call("run_collectives", THREADS, values, results)
    for wave, rows in zip(values.view(-1, width).tolist(), results.split(width), strict=True):
        digits = list(itertools.accumulate(wave, lambda a, b: (3 * a + b) % 2**64))
        for lane, row in enumerate(rows.tolist()):
            assert [result % 2**64 for result in row] == [
                width,
                lane,
                sum(value % 2 << place for place, value in enumerate(wave)),
                wave[(lane + 5) % width],
                sum(wave),
                sum(wave[lane // 8 * 8 :][lane % 2 : 8 : 2]),
                digits[lane],
                sum(wave[:lane]),
            ]
