"""The ways to gather: direct, grouped and in windows."""

import pytest
import torch

from tests.strategies.skews import skewed_index
from tests.support import reference
from tests.support.reference import assert_matches, random_values, short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import gather, synchronize

pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.sanitized,
    pytest.mark.without_simd,
]


@pytest.mark.parametrize("family", ["global", "grouped", "windows"])
@pytest.mark.parametrize("width", [1, 2, 6, 33, 256])
@pytest.mark.parametrize(
    "dtype", [torch.int8, torch.float16, torch.float32, torch.complex128], ids=short_name
)
def test_gathers(backend, device, dtype, width, family):
    table = random_values((2, 40, width), dtype, device)
    index = skewed_index("half_bad", (501,), 40, device)
    with forced(family):
        result = gather(table, 1, index, fill_value=7, out_of_range="skip")
    suffix = {"grouped": "/grouped", "windows": "/windows"}.get(family, "")
    assert last_strategy() == ("cpu/gather" if backend == "cpu" else f"gather{suffix}")
    assert_matches(result, reference.gather(table, 1, index, 7), exact=True)


def test_windows_take_tuples_and_spaced_rows_and_report_a_bad_index(device, guarded_memory):
    table = torch.randn(7, 5, 48, device=device)[..., :40]
    parts = tuple(skewed_index("uniform", (1300,), bins, device) for bins in (7, 5))
    with forced("windows"):
        assert torch.equal(gather(table, 0, parts), table[parts[0].long(), parts[1].long()])
        assert last_strategy() in ("gather/windows", "cpu/gather")
        parts[1][1234] = 5
        with pytest.raises(IndexError, match="position 1234"):  # noqa: PT012
            gather(table, 0, parts)
            synchronize()
