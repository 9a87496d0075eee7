"""What only the backend's private classes can show."""

import pytest
import torch
import torch._inductor.compile_fx
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx.experimental.proxy_tensor import make_fx

from torch_tileops._compile import rewrite
from torch_tileops._compile.graph_pass import RewritePass
from torch_tileops._compile.payoff import Work, require_gain
from torch_tileops._compile.stock import LeftAloneError

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fresh_compiler")]


def test_a_rewrite_that_cannot_be_built_leaves_no_trace(log, monkeypatch):
    def build_and_fail(self, build=rewrite.Rewrite.build):
        build(self)
        raise ValueError("no such call")

    def put(base, index, values):
        return base.index_put((index.long(),), values[index.long()], True)

    monkeypatch.setattr(rewrite.Rewrite, "build", build_and_fail)
    inputs = torch.ones(3, 32), torch.zeros(4, dtype=torch.int32), torch.ones(3, 32)
    graph = make_fx(put, tracing_mode="fake")(*inputs).graph
    monkeypatch.setattr(graph, "eliminate_dead_code", lambda: None)
    before = str(graph)
    RewritePass(True, None)(graph)
    assert str(graph) == before
    assert "cannot be built: ValueError('no such call')" in log()[0]


@pytest.mark.parametrize(
    ("entries", "bins", "width", "reduce", "stores_entries", "reason"),
    [
        (2**27, 16, 1, "sum", True, None),
        (2**22, 256, 64, "sum", False, None),
        (2**22, 256, 64, "sum", True, "without storing"),
        (2_315_598, 169_343, 128, "sum", False, None),
        (100_000, 10_000, 128, "sum", False, "atomics may be as fast"),
        (100_000, 10_000, 128, "amax", True, None),
        (2**21, 2**20, 1, "sum", False, "atomics may be as fast"),
        (2**16, 2**20, 1024, "sum", False, "too few for"),
        (2**16, None, 1024, "sum", False, "depend on data"),
    ],
)
def test_what_pays_on_a_gpu(entries, bins, width, reduce, stores_entries, reason):
    work = Work("cuda", reduce, entries, bins, entries * width, width, stores_entries)
    if reason is None:
        assert require_gain(work) is None
    else:
        with pytest.raises(LeftAloneError, match=reason):
            require_gain(work)


def test_a_users_passes_are_part_of_the_cache_key():
    class Named(CustomGraphPass):
        def __init__(self, name):
            self.name = name

        def __call__(self, graph):
            pass

        def uuid(self):
            return self.name

    lists = None, Named("a"), [Named("a"), Named("b")], (Named("a"), Named("c"))
    assert len({RewritePass(False, passes).uuid() for passes in lists} - {None}) == 4
    assert RewritePass(False, [Named("a"), print]).uuid() is None
