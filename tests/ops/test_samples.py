"""Every op has a sample, and each sample has the derivatives that finite differences give."""

import inspect

import pytest
import torch

import torch_tileops
from tests.support import programs, samples
from tests.support.derivatives import check_derivatives

NO_OPS = {"build_info", "cmake_prefix_path", "include_dir", "synchronize"}
NO_OPS |= {"enable", "disable", "report"}


def test_every_public_op_has_a_sample():
    public = {n for n in torch_tileops.__all__ if inspect.isfunction(getattr(torch_tileops, n))}
    assert public - NO_OPS == {sample.op.__name__ for sample in samples.SIZED}


@pytest.mark.newest
@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("sample", samples.ALL, ids=lambda sample: sample.name)
def test_every_float_result_has_derivatives(device, sample):
    x, index, table = programs.inputs(device, 7, 3, torch.float64)
    results = samples.run([sample], x, index, table)
    assert results
    assert [r.requires_grad for r in results] == [r.is_floating_point() for r in results]

    def floats(x, table):
        return tuple(r for r in samples.run([sample], x, index, table) if r.is_floating_point())

    if any(result.requires_grad for result in results):
        check_derivatives(floats, x, table)
