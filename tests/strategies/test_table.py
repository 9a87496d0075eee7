"""Tables of bins, in shared memory on a GPU and per thread on the CPU."""

import pytest
import torch

from tests.strategies.skews import skewed_index
from tests.support import reference
from tests.support.reference import assert_matches, short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import bincount, scatter

pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.sanitized,
    pytest.mark.without_simd,
]


@pytest.mark.parametrize("offset", [0, 5])
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("index_type", reference.INDEX_TYPES[:4], ids=short_name)
def test_narrow_counts(backend, device, index_type, parts, offset):
    index = tuple(
        reference.random_index((150_003,), -2, 21, index_type, device)[offset:]
        for _ in range(parts)
    )
    with forced("table"):
        result = bincount(index, (19,) * parts, out_of_range="skip")
    assert last_strategy() == ("cpu/copies" if backend == "cpu" else "table/counted/shared")
    assert_matches(result, reference.bincount(index, (19,) * parts))


@pytest.mark.parametrize("index_offset", range(4))
@pytest.mark.parametrize("src_offset", range(4))
def test_any_alignment(backend, device, src_offset, index_offset):
    src = torch.rand(2000, device=device)[src_offset : src_offset + 1990]
    index = skewed_index("uniform", (2000,), 5, device)[index_offset : index_offset + 1990]
    with forced("table"):
        result = scatter(src, index, 0, 5)
    assert ("packed" in last_strategy()) == (backend != "cpu" and src_offset == index_offset)
    assert_matches(result, reference.scatter(src, index, 0, 5))


def test_a_crop_that_no_single_stride_walks(backend, device):
    labels = skewed_index("uniform", (3, 90, 90), 12, device)[:, 5:-5, 5:-5]
    with forced("table"):
        result = bincount(labels, 12)
    assert backend == "cpu" or last_strategy().startswith("table/strided")
    assert_matches(result, reference.bincount(labels, 12))
