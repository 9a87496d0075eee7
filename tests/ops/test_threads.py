"""Many threads at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.support import programs


@pytest.mark.backends("cpu", "cuda")
def test_eight_threads_on_their_own_streams(device):
    def everything(inputs):
        return [r for p in programs.ALL for r in programs.with_gradients(p, *inputs)]

    def on_a_stream(inputs):
        stream = torch.cuda.Stream() if device.type == "cuda" else None
        with torch.get_device_module(device).stream(stream):
            return [everything(inputs) for _ in range(3)]

    # In float32, the order of a crowded bin's additions would show in the gradients.
    inputs = [programs.inputs(device, 50 * 2**n, 6 + n, torch.float64) for n in range(8)]
    expected = list(map(everything, inputs))
    torch.get_device_module(device).synchronize()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(on_a_stream, inputs))
    torch.get_device_module(device).synchronize()
    for rounds, results in zip(found, expected, strict=True):
        programs.assert_same(rounds, [results] * 3)
