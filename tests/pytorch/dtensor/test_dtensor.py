"""DTensor, with two Gloo processes on loopback."""

import sys
from pathlib import Path

import pytest

from tests.support.processes import run

HERE = Path(__file__).parent


def torchrun(*arguments, **environment):
    launcher = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2
    rendezvous = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    return run(
        *launcher, *rendezvous, "-m", *arguments, GLOO_SOCKET_IFNAME="lo", **environment
    ).stdout


@pytest.mark.backends("cpu", "cuda")
def test_the_rules(device):
    options = "-qx", "-p", "no:cacheprovider", "--show-capture=no", "--tb=short"
    cases = (
        "-p",
        "tests.pytorch.dtensor.mesh",
        HERE / "placements.py",
        HERE / "values.py",
    )
    output = torchrun("pytest", *options, *cases, TILEOPS_TEST_MESH=device.type)
    assert output.count(" passed") == 2


def test_the_example_learns():
    lines = torchrun("examples.sharded_graph").splitlines()
    first, *_, last = (float(line.split()[-1]) for line in lines)
    assert last < first / 1000
    assert "P(sum)" in lines[0] or "Partial(sum)" in lines[0]
