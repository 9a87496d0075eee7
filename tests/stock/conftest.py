import pytest

import torch_tileops


@pytest.fixture(autouse=True)
def _disabled_afterwards():
    yield
    torch_tileops.disable()
