"""Bad arguments get an error that names them, what was given and what is accepted."""

import re

import numpy as np
import pytest
import torch

from torch_tileops import bincount, gather, scatter, scatter_reduce, scatter_reduce_, synchronize

pytestmark = pytest.mark.newest

SRC, INPUT = torch.ones(4, 2), torch.zeros(3, 2)
INDEX = torch.tensor([0, 1, 2, 0])

# "*" stands for any text.
TYPE_ERRORS = {
    "src must be a tensor, but is list": lambda: scatter([1.0], INDEX),
    "input must be a tensor, but is NoneType": lambda: gather(None, 0, INDEX),
    "index must be a tensor or a tuple*ndarray": lambda: scatter(SRC, INDEX.numpy()),
    "index[1] must be a tensor, but is int": lambda: bincount((INDEX, 1)),
    "index must be int8*int64, but is torch.float32": lambda: scatter(SRC, INDEX.float()),
    "index must be*torch.bool": lambda: gather(INPUT, 0, INDEX.bool()),
    "index[1] must be*torch.uint64": lambda: bincount((INDEX, INDEX.to(torch.uint64)), (3, 3)),
    "src must be float16*torch.uint16": lambda: scatter(SRC.to(torch.uint16), INDEX),
    "src must have the type of input (torch.float32), but is torch.float64": lambda: scatter_reduce(
        INPUT, 0, INDEX, SRC.double(), "sum"
    ),
    "dim must be an int, but is float": lambda: scatter(SRC, INDEX, 0.0),
    "dim_size must be an int, but is bool": lambda: scatter(SRC, INDEX, 0, True),
    "reduce must be a string*int": lambda: scatter(SRC, INDEX, reduce=1),
    "out_of_range must be*NoneType": lambda: bincount(INDEX, out_of_range=None),
    "include_self must be a bool": lambda: scatter_reduce(
        INPUT, 0, INDEX, SRC, "sum", include_self="no"
    ),
    "fill_value must be a Python number, but is str": lambda: scatter(SRC, INDEX, fill_value="0"),
    "dtype must be a torch.dtype": lambda: scatter(SRC, INDEX, dtype="float32"),
    "dtype must be*wider*torch.float16": lambda: scatter(SRC, INDEX, dtype=torch.float16),
    "dtype must be*torch.int64": lambda: scatter(SRC, INDEX, dtype=torch.int64),
    "reduce='mean' takes numbers*torch.bool": lambda: scatter(SRC.bool(), INDEX, reduce="mean"),
    "reduce='amax' takes real*complex64": lambda: scatter(SRC.cfloat(), INDEX, reduce="max"),
    "reduce='div' takes real floats*int32": lambda: scatter_reduce(
        INPUT.int(), 0, INDEX, SRC.int(), "div"
    ),
    "device must be*float": lambda: synchronize(0.5),
}

VALUE_ERRORS = {
    "reduce must be 'sum'*but is 'median'": lambda: scatter(SRC, INDEX, reduce="median"),
    "reduce='sub' works only*include_self=True": lambda: scatter(SRC, INDEX, reduce="sub"),
    "reduce='div' works only": lambda: scatter_reduce(
        INPUT, 0, INDEX, SRC, "div", include_self=False
    ),
    "out_of_range must be 'raise' or 'skip', but is 'wrap'": lambda: gather(
        INPUT, 0, INDEX, out_of_range="wrap"
    ),
    "dim must be in 0..1 (or -2..-1) for src of rank 2, but is 2": lambda: scatter(SRC, INDEX, 2),
    "dim must be*but is -3": lambda: gather(INPUT, -3, INDEX),
    "dim must fit in 64 bits": lambda: gather(INPUT, 2**70, INDEX),
    "dim_size must be 0 or more, but is -1": lambda: scatter(SRC, INDEX, 0, -1),
    "dim_size must have one size per part of index (2)": lambda: bincount((INDEX, INDEX), 3),
    "dim_size would be 2^63": lambda: bincount(torch.tensor([2**63 - 1])),
    "index must have shape [4]*has shape [3]": lambda: scatter(SRC, INDEX[:3]),
    "index must have rank 1*[4, 2, 1]": lambda: scatter(SRC, SRC.long()[..., None]),
    "index must broadcast with src ([4, 2])*[4, 3]": lambda: scatter(SRC, INDEX.expand(3, 4).T),
    "index must be no larger than input": lambda: gather(INPUT, 0, INDEX.expand(3, 4)),
    "index must have the sizes of input": lambda: gather(INPUT[..., None], 1, INDEX.expand(2, 4)),
    "index must have at least one part": lambda: bincount(()),
    "index must have 1 to 8 parts, but has 9": lambda: bincount((INDEX,) * 9, (3,) * 9),
    "index needs 3 axes of input, which has only 2": lambda: gather(INPUT, 0, (INDEX,) * 3),
    "parts of index must broadcast*index[1]": lambda: bincount((INDEX, INDEX[:3])),
    "src must have the shape of index ([3])": lambda: scatter(SRC, (INDEX[:3],)),
    "src must have shape [4, 2]*[4, 1]": lambda: scatter_reduce(INPUT, 0, INDEX, SRC[:, :1], "sum"),
    "src must have the rank of index*no smaller": lambda: scatter_reduce(
        INPUT, 0, SRC.long(), SRC[:2], "sum"
    ),
    "index must be on the device of src (meta), but is on cpu": lambda: scatter(
        SRC.to("meta"), INDEX, 0, 3
    ),
    "src must be on the device of input": lambda: scatter_reduce(
        INPUT, 0, INDEX, SRC.to("meta"), "sum"
    ),
    "input*must not overlap, but*strides [0, 1]": lambda: scatter_reduce_(
        INPUT[:1].expand(3, 2), 0, INDEX, SRC, "sum"
    ),
    "input*must not overlap src": lambda: scatter_reduce_(SRC[1:], 0, INDEX, SRC, "sum"),
    "input*must not overlap index": lambda: scatter_reduce_(INDEX, 0, INDEX, INDEX + 1, "sum"),
    "device must be like 'cuda:0'": lambda: synchronize("gpu"),
}


@pytest.mark.parametrize(
    ("kind", "message", "call"),
    [
        pytest.param(kind, *case, id=case[0])
        for kind, cases in ((TypeError, TYPE_ERRORS), (ValueError, VALUE_ERRORS))
        for case in cases.items()
    ],
)
def test_is_refused(kind, message, call):
    with pytest.raises(kind, match=re.escape(message).replace(r"\*", ".*")):
        call()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (torch.int8, 128),
        (torch.uint8, -1),
        (torch.int32, 0.5),
        (torch.int64, 2**63),
        (torch.int64, -(2**63) - 1),
        (torch.int64, float("nan")),
        (torch.int16, float("inf")),
        (torch.bool, 2),
        (torch.float16, 70_000),
        (torch.float32, 1e39),
        (torch.float64, 10**400),
        (torch.float32, 1j),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_fill_value_that_the_type_cannot_hold_is_refused(dtype, value):
    with pytest.raises(ValueError, match="fill_value must be a number that"):
        scatter(SRC.to(dtype), INDEX, fill_value=value)
    with pytest.raises(ValueError, match="fill_value must be a number that"):
        gather(INPUT.to(dtype), 0, INDEX, fill_value=value)


def test_numpy_numbers_and_a_tensor_size_are_taken():
    result = scatter(SRC, INDEX, np.int32(0), INDEX.max() + 2, fill_value=np.float32(7))
    assert result[:, 0].tolist() == [2, 1, 1, 7]


def test_interleaved_views_do_not_count_as_overlapping():
    both = torch.ones(2**20, 2)
    index = torch.zeros(2**19, dtype=torch.int8)
    scatter_reduce_(both[:, 0], 0, index, both[::2, 1], "sum")
    assert both[0].tolist() == [1 + 2**19, 1]


@pytest.mark.backends("cuda")
def test_an_index_on_another_device_is_refused(device):
    with pytest.raises(ValueError, match=r"index must be on the device of src \(cuda:0\).* cpu"):
        scatter(SRC.to(device), INDEX, 0, 3)
