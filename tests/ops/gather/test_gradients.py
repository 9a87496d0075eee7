"""The derivatives of gather."""

import pytest

from tests.support import forms
from tests.support.derivatives import check_derivatives, leaf
from torch_tileops import gather

pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.mark.parametrize("form", forms.SCATTER_REDUCE.values(), ids=forms.SCATTER_REDUCE)
def test_gather(device, form):
    index = form.make_index(device, with_bad=True)
    check_derivatives(
        lambda input: gather(input, form.dim, index, fill_value=3, out_of_range="skip"),
        leaf(form.target, device),
    )
