"""torch.compile(backend="tileops")."""

import functools
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch._inductor.compile_fx
import torch.nn.functional as F
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx.experimental.proxy_tensor import make_fx

from tests.pytorch.backend import generated_programs
from tests.pytorch.backend.stock_patterns import LEFT_ALONE, PATTERNS, Inputs, spread, zeros
from tests.support.emulation import ROOT
from tests.support.processes import run, run_python
from tests.support.programs import assert_same
from torch_tileops import synchronize
from torch_tileops._compile import rewrite
from torch_tileops._compile.graph_pass import RewritePass
from torch_tileops._compile.payoff import Work, require_gain
from torch_tileops._compile.stock import LeftAloneError

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fresh_compiler")]
always = functools.partial(
    torch.compile, backend="tileops", fullgraph=True, options={"tileops.always": True}
)


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "torch_tileops.compile")
    return lambda: [r.getMessage() for r in caplog.records if r.name == "torch_tileops.compile"]


@pytest.fixture
def graphs(monkeypatch):
    """The rewritten graphs, which are interpreted, since generating their code takes seconds."""
    found = []

    def interpret(module, *args, **kwargs):
        found.append(module)
        return torch._functorch.aot_autograd.make_boxed_func(module)

    compile_fx = functools.partial(torch._inductor.compile_fx.compile_fx, inner_compile=interpret)
    monkeypatch.setattr(torch._inductor.compile_fx, "compile_fx", compile_fx)
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield found


def with_gradients(function, inputs):
    results = function(inputs)
    results = results if isinstance(results, list) else [results]
    loss = sum(r.sin().sum() for r in results if r.requires_grad)
    if not torch.is_tensor(loss):
        return results
    return [*results, *torch.autograd.grad(loss, inputs[:3], materialize_grads=True)]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", PATTERNS)
def test_a_rewrite_keeps_values_and_gradients(device, log, graphs, name, dynamic):
    function, rewrites = PATTERNS[name]
    inputs = Inputs.draw(device)
    found = with_gradients(always(function, dynamic=dynamic), inputs)
    assert_same(found, with_gradients(function, inputs))
    assert [line.rpartition(" as ")[2] for line in log()] == rewrites, log()


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILEOPS_TEST_PROGRAMS", "25"))))
def test_a_generated_program_does_what_it_does_in_eager_mode(device, graphs, seed):
    options = {"tileops.always": True, "fallback_random": True}
    compiler = functools.partial(always, dynamic=seed % 8 == 7, options=options)
    generated_programs.compare_with_eager(compiler, seed, device)


@pytest.mark.parametrize("is_within", [True, False])
def test_an_index_may_change_once_it_has_been_widened(device, graphs, is_within):
    def look_up(codes, table):
        rows = F.embedding(codes.long(), table)
        codes.add_(1) if is_within else None
        return rows

    codes = torch.zeros(3, dtype=torch.int32, device=device)
    table = torch.zeros(3, 1, device=device, requires_grad=True)
    rows = always(look_up)(codes, table)
    codes.add_(1)
    assert torch.autograd.grad(rows.sum(), table)[0].tolist() == [[3], [0], [0]]


def test_no_division_meets_a_row_that_no_index_names(device, graphs):
    def sum_quotients(total, count, ids):
        return torch.zeros_like(total).index_add(0, ids, total[ids] // count[ids])

    count = torch.arange(3, device=device)[:, None].repeat(1, 32)
    found = always(sum_quotients)(count * 7, count, torch.tensor([1, 2, 2, 2], device=device))
    assert found[:, 0].tolist() == [0, 7, 21]


@pytest.mark.parametrize("dynamic", [False, True])
def test_no_work_is_done_on_rows_that_no_index_names(device, log, graphs, dynamic):
    def pool(table, ids):
        bags = table.new_zeros(2, 32)
        return [bags.index_add(0, ids % 2, rows) for rows in (table[ids].exp(), table.exp()[ids])]

    compiled, ids = always(pool, dynamic=dynamic), torch.arange(6, device=device).repeat(2)
    for rows in 6, 1000:
        table = torch.randn(rows, 32, device=device)
        assert_same(compiled(table, ids), pool(table, ids))
    found = [line.rpartition(" as ")[2] for line in log()]
    assert found == ["scatter with src_index"] * 2 + ["scatter"] * 2


def test_equal_results_are_separate_tensors(device, graphs):
    def twice(a):
        entries = a.edges, a.nodes[a.index], torch.ones_like(a.edges)
        return [zeros(a).index_add(0, a.index, values) for values in entries for _ in "ab"]

    with torch.no_grad():
        results = always(twice)(Inputs.draw(device))
    assert len({result.data_ptr() for result in results}) == 6


@pytest.mark.parametrize(
    ("dtype", "fill", "held"),
    [(torch.uint8, -1, 255), (torch.int16, 2.5, 2), (torch.bfloat16, 257, 256)],
)
def test_a_constant_is_what_its_type_holds(device, log, graphs, dtype, fill, held):
    def reduce(index, values):
        full = torch.full((3,), fill, dtype=dtype, device=device)
        largest = full.scatter_reduce(0, index, values, "amax", include_self=False)
        return largest, torch.zeros_like(full).index_add(0, index, full)

    inputs = torch.tensor([0, 0, 0], device=device), torch.ones(3, dtype=dtype, device=device)
    found = always(reduce)(*inputs)
    assert found[0].tolist() == [1, held, held]
    assert torch.equal(found[1], reduce(*inputs)[1])
    assert [line.rpartition(" as ")[2] for line in log()] == ["scatter", "bincount"]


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


def everything(inputs):
    return [function(inputs) for name, (function, _) in PATTERNS.items() if name != "bfloat16"]


def test_inductor_compiles_every_rewrite_once_for_all_sizes(device):
    compiled = always(everything, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for inputs in Inputs.draw(device), Inputs.draw(device, 58, 11):
            assert_same(with_gradients(compiled, inputs), with_gradients(everything, inputs))


@pytest.fixture
def replays(monkeypatch):
    found, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: found.append(id(g)) or replay(g))
    return found


def assert_replays_new_inputs(compiled, function, draw, replays):
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        replays.clear()
        inputs = draw()
        assert_same(with_gradients(compiled, inputs), with_gradients(function, inputs))
    assert len(replays) == 2  # forward and backward, each in one piece


@pytest.mark.backends("cuda")
def test_every_rewrite_replays_in_a_cuda_graph(device, replays):
    compiled = always(everything, options={"tileops.always": True, "triton.cudagraphs": True})
    assert_replays_new_inputs(compiled, everything, lambda: Inputs.draw(device), replays)


@pytest.mark.backends("cuda")
def test_inductors_mode_still_counts(device, log, replays):
    def pool(a):
        return a.nodes.index_add(0, a.narrow.long(), a.edges * a.weight[:, None] / 1000)

    compiled = torch.compile(pool, backend="tileops", mode="reduce-overhead")
    assert_replays_new_inputs(compiled, pool, lambda: Inputs.draw(device, 2**16), replays)
    assert [line.split()[0] for line in log()] == ["rewrote"]


@pytest.mark.parametrize("reason", LEFT_ALONE)
def test_the_log_says_why_not(device, log, graphs, reason):
    inputs, function = Inputs.draw(device), LEFT_ALONE[reason]
    assert_same([always(function)(inputs)], [function(inputs)])
    [line] = log()
    assert line.startswith("left ")
    assert reason in line.rpartition(" alone: ")[2]


def test_the_index_stays_narrow_and_no_message_is_stored(device, graphs):
    inputs = Inputs.draw(device)
    with_gradients(always(PATTERNS["repeated_index"][0]), inputs)
    assert len(graphs) == 2
    made = [node for g in graphs for node in g.graph.nodes if node.op == "call_function"]
    values = [node.meta["val"] for node in made if node.meta["val"] is not None]
    assert not any(v.is_floating_point() and len(v) == len(inputs.edges) for v in values)
    assert not any(v.dtype == torch.int64 for v in values)


@pytest.mark.parametrize(("name", "bad"), [("index_add", -1), ("index_put_wraps", -8)])
def test_a_bad_index_is_named(device, graphs, name, bad):
    inputs = Inputs.draw(device)
    inputs.narrow[5] = inputs.signed[5] = bad
    with pytest.raises(IndexError, match=f"index {bad} at position 5"):  # noqa: PT012
        always(PATTERNS[name][0])(inputs)
        synchronize()


def test_by_default_only_large_calls_are_rewritten(device, log):
    def pool(sums, labels, values):
        return sums.index_add_(0, labels.long(), values)

    for length in 100, 2**22:
        labels = torch.arange(length, device=device).remainder(4).to(torch.int8)
        sums, ones = torch.ones(4, device=device), torch.ones(length, device=device)
        torch.compile(pool, backend="tileops", dynamic=False)(sums, labels, ones)
        assert sums.tolist() == [1 + length / 4] * 4
    source = "(`return sums.index_add_(0, labels.long(), values)`)"
    assert log() == [
        f"left index_add {source} alone: 100 elements are too few",
        f"rewrote index_add {source} as scatter_reduce",
    ]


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


NO_GAIN = {
    "a pattern": lambda a: F.interpolate(a.edges[None, None], scale_factor=2.0, mode="bilinear"),
    "without storing": lambda a: zeros(a).index_add(0, a.index, a.nodes[a.signed] * a.edges),
    "Inductor computes its": lambda a: (
        zeros(a)
        .view(-1, 16, 2)
        .index_add(0, a.index, a.nodes.view(-1, 16, 2)[a.signed] * a.edges[:, :16, None])
    ),
    "only those of its values": lambda a: a.nodes.detach().scatter_reduce(
        0, a.index[:, None].expand(-1, 16), a.edges.detach().exp(), "amax"
    ),
}


@pytest.mark.parametrize("reason", NO_GAIN)
def test_what_inductor_does_better_stays(device, log, graphs, reason):
    inputs = Inputs.draw(device, 2**17 if device.type == "cuda" else 2**11, 300)
    with_gradients(torch.compile(NO_GAIN[reason], backend="tileops"), inputs)
    assert log()
    assert all(reason in line.partition(" alone: ")[2] for line in log()), log()


@pytest.mark.backends("cpu")
def test_one_thread_keeps_the_stock_loop_for_weighted_rows(device, log, graphs, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    with torch.no_grad():
        torch.compile(PATTERNS["residual"][0], backend="tileops")(Inputs.draw(device, 2**11))
    [line] = log()
    assert line.endswith("needs no atomics")


@pytest.mark.backends("cpu")
def test_a_later_call_with_a_huge_target_is_not_rewritten(device, log, graphs):
    add = torch.compile(lambda x, i, y: x.index_add_(0, i, y), backend="tileops", dynamic=True)
    for bins, length in (4, 2**15), (9, 2**16), (2**20, 2**15):
        index = torch.zeros(length, dtype=torch.int64)
        assert add(torch.zeros(bins), index, torch.ones(length))[0] == length
    assert [line.split()[0] for line in log()] == ["rewrote", "left"]


def test_inductors_options_and_a_users_own_pass_still_count(device, log, graphs):
    seen = []
    options = {"tileops.always": True, "joint_custom_post_pass": lambda _: seen.append("last")}
    options["joint_custom_pre_pass"] = [lambda _: seen.append(1), lambda _: seen.append(2)]
    always(PATTERNS["index_add"][0], options=options)(Inputs.draw(device))
    assert (seen, len(log())) == ([1, 2, "last"], 1)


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


def test_the_build_is_part_of_every_threads_cache_key():
    with ThreadPoolExecutor() as pool:
        tag = pool.submit(lambda: torch.compiler.config.cache_key_tag).result()
    assert tag.count("torch_tileops-") == 1
    assert tag == torch.compiler.config.cache_key_tag


def test_the_entry_point_finds_it_with_no_import(tmp_path):
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["tileops"]
    installed = tmp_path / "torch_tileops-0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: torch_tileops\nVersion: 0\n")
    (installed / "entry_points.txt").write_text(f"[torch_dynamo_backends]\ntileops = {target}\n")
    code = "import torch, sys; torch.compile(abs, backend='tileops'); print(*sys.modules)"
    modules = run(sys.executable, "-c", code, PYTHONPATH=str(tmp_path)).stdout.split()
    assert {"torch_tileops._compile", "torch_tileops._dtensor"} <= set(modules)
