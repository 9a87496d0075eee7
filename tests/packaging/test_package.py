"""Importing, the demo and the benchmark commands."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import torch_tileops
from benchmarks.cases import GROUPS
from benchmarks.models import COMPARISONS
from benchmarks.scatters import Bins
from tests.support.emulation import ROOT
from tests.support.processes import run, run_pytest, run_python


def test_the_self_check():
    lines = run(sys.executable, "-m", "torch_tileops").stdout.splitlines()
    assert torch_tileops.__version__ in lines[0]
    assert torch_tileops.build_info()["architectures"] in lines[2]
    assert [line[-4:] for line in lines[3:]] == [": ok"] * (1 + torch.cuda.device_count())


def test_the_self_check_fails_on_a_wrong_result():
    code = "torch_tileops.gather = lambda x, *_: x\nimport runpy\n"
    done = run_python(f"{code}runpy.run_module('torch_tileops', run_name='__main__')", check=False)
    assert done.returncode == 1
    assert "FAILED: gather gave [1.0, 2.0, 4.0], not [4, 1, 4]" in done.stdout


def test_after_an_upgrade_of_pytorch_the_import_names_both_versions(tmp_path):
    package = shutil.copytree(ROOT / "torch_tileops", tmp_path / "torch_tileops")
    (package / "_lib/share/torch_tileops/build_info.json").write_text('{"torch": "2.10.0"}')
    (package / "_lib/lib/libtorch_tileops.so").write_text("must not be loaded")
    error = run_python("", cwd=tmp_path, check=False).stderr
    assert f"built for PyTorch 2.10.0, but {torch.__version__} is installed" in error
    assert "pip install --no-build-isolation" in error


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_the_gpu_key_says_what_is_missing():
    is_cpu_only = torch_tileops.build_info()["gpu"] == "none"
    message = "built for the CPU only.*pip install" if is_cpu_only else "could not find an .* GPU"
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
    with pytest.raises(RuntimeError, match=message):
        torch.ops.torch_tileops.bincount.default.redispatch(keys, [torch.tensor([0])], [1])


def test_the_cpu_kernels_without_vector_instructions():
    files = [
        "tests/strategies/test_every_strategy.py",
        "tests/ops/scatter/test_scatter.py",
        "tests/ops/gather/test_gather.py",
    ]
    assert "passed" in run_pytest("-k", "cpu", *files, ATEN_CPU_CAPABILITY="default").stdout


def demo(*arguments, **options):
    return run(sys.executable, "-m", "examples.quantize_colors", *arguments, **options)


def test_the_demo_quantises_the_photograph(tmp_path):
    from sklearn.datasets import load_sample_image

    done = demo("--steps", 5, "--out", tmp_path / "out.png")
    picture = np.asarray(Image.open(tmp_path / "out.png")).astype(float)
    assert 8 < len(np.unique(picture.reshape(-1, 3), axis=0)) <= 16
    assert np.abs(picture - load_sample_image("china.jpg")).mean() < 12
    assert "0.27 MB (uint8)" in done.stdout


def test_the_demo_takes_a_16_bit_grey_image(tmp_path):
    Image.fromarray(np.array([[0, 0x8000]] * 9, np.uint16)).save(tmp_path / "in.png")
    demo(tmp_path / "in.png", "--out", tmp_path / "out.png")
    assert np.asarray(Image.open(tmp_path / "out.png"))[0].tolist() == [[0] * 3, [128] * 3]


def test_the_demo_refuses_a_file_that_is_no_image():
    assert "cannot read the image" in demo("README.md", check=False).stderr


def test_the_benchmarks_check_and_report_every_case(tmp_path):
    options = ["--share", 2**-10, "--peers", "--device", "cpu", "--out", tmp_path]
    done = run(sys.executable, "-m", "benchmarks", *GROUPS, *options)
    cases = json.loads((tmp_path / "few_bins_cpu.json").read_text())["cases"]
    assert len(cases) > 11
    assert all(f"| {case['name']} " in done.stdout and case["ms"] > 0 for case in cases)
    assert Image.open(tmp_path / "few_bins_cpu.png").width > 500


@pytest.mark.parametrize(("reduce", "identity"), [("sum", 0), ("prod", 1)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int32, torch.int64])
def test_few_of_the_benchmarks_values_could_be_skipped(dtype, reduce, identity):
    torch.manual_seed(0)
    shape = Bins(100, torch.int8, reduce=reduce, dtype=dtype, length=10_000)
    values, _ = shape(1, torch.device("cpu")).inputs
    assert (values == identity).sum() < 1000


def test_the_training_benchmarks_check_and_report_every_model():
    pytest.importorskip("torch_geometric")
    done = run(sys.executable, "-m", "benchmarks.training", "--share", 2**-10, "--device", "cpu")
    assert done.stdout.count("x faster") == len(COMPARISONS)


def test_the_sweep_checks_its_cases_and_draws_a_map(tmp_path):
    options = ["--share", 2**-12, "--peers", "scatter", "--device", "cpu", "--out", tmp_path]
    assert (
        "of 12 are slower"
        in run(sys.executable, "-m", "benchmarks.sweep", *range(12), *options).stdout
    )
    assert Image.open(tmp_path / "sweep_cpu.png").width > 500


def test_the_sweep_runs_without_peers(tmp_path):
    options = ["--share", 2**-12, "--peers", "--device", "cpu", "--out", tmp_path]
    run(sys.executable, "-m", "benchmarks.sweep", 6, *options)
    assert json.loads((tmp_path / "sweep_cpu.json").read_text())["cases"][0]["ms"] > 0
