"""The import and the self-check."""

import shutil
import sys

import pytest
import torch

import torch_tileops
from tests.support.paths import ROOT
from tests.support.processes import run, run_python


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
