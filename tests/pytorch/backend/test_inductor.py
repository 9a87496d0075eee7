"""The rewrites in Inductor's generated code, with its options and its cache."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch._inductor.compile_fx

from tests.pytorch.backend.compiling import always, with_gradients
from tests.pytorch.backend.stock_patterns import PATTERNS, Inputs
from tests.support.paths import ROOT
from tests.support.processes import run
from tests.support.programs import assert_same

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fresh_compiler")]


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


def test_inductors_options_and_a_users_own_pass_still_count(device, log, graphs):
    seen = []
    options = {"tileops.always": True, "joint_custom_post_pass": lambda _: seen.append("last")}
    options["joint_custom_pre_pass"] = [lambda _: seen.append(1), lambda _: seen.append(2)]
    always(PATTERNS["index_add"][0], options=options)(Inputs.draw(device))
    assert (seen, len(log())) == ([1, 2, "last"], 1)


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
