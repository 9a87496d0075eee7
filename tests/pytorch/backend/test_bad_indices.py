"""A bad index stays an error, whether or not its op is rewritten."""

import pytest
import torch
import torch._inductor.compile_fx
import torch.nn.functional as F

from tests.pytorch.backend.compiling import always, with_gradients
from tests.pytorch.backend.stock_patterns import PATTERNS, Inputs, spread
from tests.support.processes import run_python
from tests.support.programs import assert_same
from torch_tileops import synchronize

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fresh_compiler")]


NEVER_WRAP = {
    "index_add": lambda a: a.nodes.index_add(0, a.index, a.edges),
    "index_select": lambda a: a.nodes.index_select(0, a.index),
    "embedding": lambda a: F.embedding(a.index.view(2, -1), a.nodes),
    "gather": lambda a: a.nodes.gather(0, spread(a.index, a.edges)),
}


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("name", NEVER_WRAP)
def test_a_negative_index_is_an_error_in_an_op_that_stays(device, graphs, name):
    inputs, compiled = Inputs.draw(device), torch.compile(NEVER_WRAP[name], backend="tileops")
    assert_same(with_gradients(compiled, inputs), with_gradients(NEVER_WRAP[name], inputs))
    assert str(graphs[1].graph).count("torch_tileops") == 0  # The backward pass checks no more.
    inputs.index[5] = -1
    with pytest.raises(IndexError, match="index -1 at position 5"):
        compiled(inputs)


@pytest.mark.backends("cuda")
def test_a_negative_index_fails_the_check_of_a_stock_kernel(device):
    code = (
        "x = torch.ones(2, device='cuda')\n"
        "add = torch.compile(lambda index: x.index_add(0, index, x), backend='tileops')\n"
        "for last in 1, -1: print(add(torch.tensor([0, last], device='cuda')).tolist())"
    )
    done = run_python(code, check=False)  # As in eager mode, it leaves the GPU unusable.
    assert done.stdout.splitlines()[0] == "[2.0, 2.0]"
    assert "device-side assert" in done.stderr


@pytest.mark.parametrize(("name", "bad"), [("index_add", -1), ("index_put_wraps", -8)])
def test_a_bad_index_is_named(device, graphs, name, bad):
    inputs = Inputs.draw(device)
    inputs.narrow[5] = inputs.signed[5] = bad
    with pytest.raises(IndexError, match=f"index {bad} at position 5"):  # noqa: PT012
        always(PATTERNS[name][0])(inputs)
        synchronize()
