"""torch_scatter's interface under torch.compile."""

import pytest
import torch

from tests.compat.torch_scatter.cases import NAMES, assert_agree, cases, ours

pytestmark = pytest.mark.backends("cpu", "cuda")


@pytest.mark.parametrize("name", NAMES)
def test_compiled(device, name):
    function = getattr(ours, name)
    floats = list(cases(name, device, [torch.float64]))
    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    # The first infers its size. The last has a batched index, and `out` if there is one.
    for case in floats[0], floats[-1]:
        assert_agree(case, case.run(compiled), case.run(function))


def test_compiled_with_lengths_that_depend_on_data(device):
    def pool(x, index):
        return ours.scatter_mean(x[index > 0], index[index > 0, None], 0, dim_size=4)

    inputs = torch.randn(9, 3, device=device), torch.randint(4, (9,), device=device)
    compiled = torch.compile(pool, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(*inputs), pool(*inputs))


def test_inductor_compiles_one_graph_for_all_sizes(device):
    def pool(x, index, indptr):
        values, arg = ours.scatter_max(x, index, 0, dim_size=len(indptr) - 1)
        return values + ours.gather_coo(ours.segment_mean_csr(x, indptr), index).sum(), arg

    compiled = torch.compile(pool, fullgraph=True, dynamic=True)
    for stance, offsets in ("default", [0, 2, 2, 7]), ("fail_on_recompile", [0, 1, 4, 4, 6, 11]):
        indptr = torch.tensor(offsets, dtype=torch.int16, device=device)
        index = torch.repeat_interleave(indptr.diff().long()).to(torch.int8)
        inputs = torch.randn(len(index), 5, device=device), index, indptr
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(compiled(*inputs), pool(*inputs))
