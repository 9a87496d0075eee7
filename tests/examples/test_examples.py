"""The examples, each against a plain way to the same result."""

import shutil
import sys

import pytest
import torch
from PIL import Image

import torch_tileops
from examples.dropless_experts import Experts, training_step
from examples.hash_set import HashSet
from examples.overlap_add import blur, run_in_tiles
from examples.quantize_colors import load_pixels
from examples.route_tokens import expert_layer
from tests.support.paths import ROOT
from tests.support.processes import run

pytestmark = pytest.mark.backends("cpu", "cuda")


def test_routing_fills_each_expert_in_token_order(device):
    shapes = (60, 5), (5, 4), (4, 5, 5)
    inputs = [torch.randn(shape, device=device).double().requires_grad_() for shape in shapes]
    tokens, router, experts = inputs
    load, rows = [0] * 4, []
    for token in tokens:
        rows.append(torch.zeros_like(token))
        for gate, expert in zip(*(token @ router).softmax(0).topk(2), strict=True):
            load[expert] += 1
            if load[expert] <= 20:
                rows[-1] = rows[-1] + gate * (token @ experts[expert]).relu()
    assert max(load) > 20
    results = expert_layer(*inputs, capacity=20), torch.stack(rows)
    torch.testing.assert_close(*((y, *torch.autograd.grad(y.sum(), inputs)) for y in results))


def test_the_dropless_layer_gives_each_token_all_its_experts(device):
    layer, tokens = Experts(16, 5, top=3).to(device), torch.randn(70, 16, device=device)
    gates, chosen = layer.router(tokens.requires_grad_()).softmax(1).topk(3)
    outputs = ((tokens @ layer.up).relu() @ layer.down).transpose(0, 1)
    expected = (outputs.take_along_dim(chosen[..., None], 1) * gates[..., None]).sum(1)
    inputs = tokens, *layer.parameters()
    results = ((y, *torch.autograd.grad(y.sin().sum(), inputs)) for y in (layer(tokens), expected))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_a_captured_step_of_it_routes_new_tokens(device):
    layer = Experts(32, 8, top=2).to(device, torch.bfloat16)
    tokens, wanted = torch.randn(2, 64, 32, device=device, dtype=torch.bfloat16)
    step = training_step(layer, tokens, wanted)
    for _ in range(3):
        tokens.normal_()
        with torch.no_grad():
            expected, before = (layer(tokens).float() - wanted).square().mean(), layer.up.clone()
        torch.testing.assert_close(step(), expected)
        assert not torch.equal(layer.up, before)


def test_the_hash_set_takes_each_key_once(device):
    table, seen = HashSet(4000, device), set()
    for keys in torch.randint(3000, (3, 5000), device=device) * 2**40:
        assert sorted(keys[table.add(keys)].tolist()) == sorted(set(keys.tolist()) - seen)
        seen |= set(keys.tolist())
    assert sorted(table.keys().tolist()) == sorted(seen)
    with pytest.raises(OverflowError, match="full at 8 keys"):
        HashSet(8, device).add(torch.arange(9, device=device))


def test_overlapping_tiles_leave_no_seam(device):
    image = load_pixels(None).permute(2, 0, 1).to(device).float()
    torch.testing.assert_close(run_in_tiles(torch.sqrt, image), image.sqrt())
    assert (run_in_tiles(blur, image) - blur(image)).abs().max() < 1


def test_the_examples_run_as_programs(tmp_path):
    def output_of(name, *arguments):
        return run(sys.executable, "-m", f"examples.{name}", *arguments).stdout

    assert "capacity 2048: 0 of 4096" in output_of("route_tokens")
    first, last = map(float, output_of("dropless_experts").split()[4::2])
    assert last < first / 2
    assert 99_000 < int(output_of("hash_set").split()[0]) < 100_000
    output_of("overlap_add", "--out", tmp_path / "out.png")
    assert Image.open(tmp_path / "out.png").size == (640, 427)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_kernel_outside_the_package(tmp_path):
    shutil.copy(ROOT / "examples" / "depth_buffer.cu", tmp_path)
    options = ["-std=c++17", "--Werror=all-warnings", f"-I{torch_tileops.include_dir()}"]
    if torch.cuda.is_available():
        options.append("-arch=native")
    run("nvcc", *options, "-o", "depth_buffer", "depth_buffer.cu", cwd=tmp_path)
    if not torch.cuda.is_available():
        pytest.skip("it builds; running it needs a GPU")
    assert "equals" in run(tmp_path / "depth_buffer").stdout
