"""torch.compile(backend="tileops")."""

import functools
import logging
import sys

import pytest
import torch
import torch._inductor.compile_fx
from emulation import ROOT
from processes import run
from programs import assert_same
from stock_patterns import LEFT_ALONE, PATTERNS, Inputs

from torch_tileops import synchronize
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
    values = [node.meta["val"] for node in made]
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


def test_inductors_options_and_a_users_own_pass_still_count(device, log, graphs):
    seen = []
    options = {"tileops.always": True, "joint_custom_pre_pass": seen.append}
    always(PATTERNS["index_add"][0], options=options)(Inputs.draw(device))
    assert (len(seen), len(log())) == (1, 1)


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
