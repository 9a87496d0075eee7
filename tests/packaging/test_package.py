"""The import and the self-check."""

import re
import shutil
import sys
from pathlib import Path

import pytest
import torch

import torch_tileops
from tests.support.paths import CMAKE, ROOT
from tests.support.processes import run, run_python
from torch_tileops._binding import release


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


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.12.1", "2.12.1"),
        ("2.12.1+cpu", "2.12.1"),
        ("2.12.0+rocm7.2", "2.12.0"),
        ("2.12.0a0+0d7a1b2.nv26.03", "2.12.0a0+0d7a1b2.nv26.03"),
        ("2.17.0.dev20261201+cu132", "2.17.0.dev20261201+cu132"),
    ],
)
def test_python_and_cmake_agree_on_which_builds_share_a_binding(version, expected, tmp_path):
    (tmp_path / "version.py").write_text(f"__all__ = ['__version__']\n__version__ = '{version}'\n")
    script = f'''include("{ROOT}/cmake/Bindings.cmake")
        tileops_read_release(release "{tmp_path}")
        message("${{release}}")'''
    (tmp_path / "read.cmake").write_text(script)
    assert run(CMAKE, "-P", tmp_path / "read.cmake").stderr.strip() == expected
    assert release(version) == expected


@pytest.mark.parametrize(
    ("environment", "cure"),
    [
        ({"CXX": "no-such-compiler"}, "no-such-compiler is missing. Install a C++20 compiler"),
        ({"CXX": "false"}, "the build failed"),
        ({"TORCH_EXTENSIONS_DIR": "/dev/null/cache"}, "Set TORCH_EXTENSIONS_DIR"),
    ],
)
def test_a_binding_that_cannot_be_compiled_names_the_cure(environment, cure, tmp_path):
    unknown = shutil.ignore_patterns("libtorch_tileops-*")
    shutil.copytree(Path(torch_tileops.__file__).parent, tmp_path / "torch_tileops", ignore=unknown)
    environment = {"TORCH_EXTENSIONS_DIR": str(tmp_path / "cache")} | environment
    error = run_python("", cwd=tmp_path, check=False, **environment).stderr.splitlines()[-1]
    assert error.startswith(
        f"ImportError: torch_tileops has no binding for PyTorch {torch.__version__}"
    )
    assert cure in error


@pytest.mark.backends("cuda")
def test_the_import_leaves_the_gpu_alone(device):
    # 3 is CUDA_ERROR_NOT_INITIALIZED.
    ask = "ctypes.CDLL('libcuda.so.1').cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p()))"
    assert run_python(f"import ctypes\nprint({ask})").stdout == "3\n"


@pytest.mark.backends("cuda")
def test_a_build_without_code_for_the_gpu_names_its_architecture(device):
    major, minor = torch.cuda.get_device_capability()
    portable = re.findall(r"([\d.]+)\+PTX", torch_tileops.build_info()["architectures"])
    if any(float(each) <= major + minor / 10 for each in portable):
        pytest.skip("this build's PTX runs here")
    # The driver then ignores all machine code.
    code = "torch_tileops.bincount(torch.tensor([1]).cuda(), 2)"
    error = run_python(code, check=False, CUDA_FORCE_PTX_JIT="1").stderr
    assert f"Rebuild it from source with {major}.{minor} in TORCH_CUDA_ARCH_LIST" in error


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_the_gpu_key_says_what_is_missing():
    is_cpu_only = torch_tileops.build_info()["gpu"] == "none"
    message = "built for the CPU only.*pip install" if is_cpu_only else "could not find an .* GPU"
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
    with pytest.raises(RuntimeError, match=message):
        torch.ops.torch_tileops.bincount.default.redispatch(keys, [torch.tensor([0])], [1])
