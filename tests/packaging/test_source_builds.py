"""What a source build says on machines that it cannot serve, each of which is a mock."""

import os
import shutil
import sys

import pytest
import torch

import torch_tileops
from tests.support.paths import CMAKE, ROOT
from tests.support.processes import run, run_python

DRIVER = """extern "C" {
int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { *version = 11040; return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGetAttribute(int* value, int name, int) { *value = name == 75 ? 8 : 6; return 0; }
}"""
NO_NVCC = "-DTILEOPS_NVCC=OFF"


@pytest.fixture(scope="module")
def old_driver(tmp_path_factory):
    """The environment of a machine with an sm_86 GPU, whose driver runs CUDA 11.4."""
    folder = tmp_path_factory.mktemp("driver")
    (folder / "driver.cpp").write_text(DRIVER)
    run("c++", "-shared", "-fPIC", "driver.cpp", "-o", "libcuda.so.1", cwd=folder)
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Configures a build for a PyTorch with this GPU `library`. Gives its status and its words."""
    for name in "TORCH_CUDA_ARCH_LIST", "CUDACXX", "ROCM_PATH", "ROCM_HOME", "HIPCXX":
        monkeypatch.delenv(name, raising=False)

    def configure(library, *options, packages=(), version="2.11.0", **environment):
        files = {
            "torch/__init__.py": "class cuda: device_count, get_device_properties = int, None",
            "torch/version.py": f"__version__ = '{version}'",
            **{f"torch/lib/lib{name}.so": "" for name in ("c10", "torch_cpu", library)},
            **{f"{package}/__init__.py": "" for package in packages},
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        command = CMAKE, "-S", ROOT, "-B", tmp_path / "build", f"-DTILEOPS_PYTHON={sys.executable}"
        done = run(*command, *options, check=False, PYTHONPATH=str(tmp_path), **environment)
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    return configure


def test_a_gpu_without_nvcc_stops_the_build(configure, old_driver):
    status, said = configure("torch_cuda", NO_NVCC, **old_driver)
    assert status != 0
    assert "nvcc was not found" in said
    assert "toolkit of version 11.4 or older" in said


@pytest.mark.parametrize(
    ("library", "options"), [("torch_cuda", ["-DTILEOPS_GPU=none"]), ("torch", [])]
)
def test_a_gpu_that_is_not_wanted_needs_no_nvcc(library, options, configure, old_driver):
    status, said = configure(library, NO_NVCC, *options, **old_driver)
    assert status == 0
    assert "GPU back end: none" in said


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_an_nvcc_newer_than_the_driver_needs_consent(configure, old_driver):
    status, said = configure("torch_cuda", **old_driver)
    assert status != 0
    assert "driver runs CUDA 11.4 at most. Update the driver, or set CUDA_HOME" in said
    status, said = configure("torch_cuda", "-DTILEOPS_GPU=cuda", **old_driver)
    assert status == 0
    assert "GPU back end: cuda 8.6" in said


@pytest.mark.skipif(torch_tileops.build_info()["gpu"] != "cuda", reason="needs a CUDA build")
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_build_that_meets_an_older_driver_names_both_versions(old_driver):
    code = "keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)\n"
    code += "torch.ops.torch_tileops.bincount.default.redispatch(keys, [torch.tensor([0])], [1])"
    error = run_python(code, check=False, **old_driver).stderr
    assert "It was built with CUDA 1" in error
    assert "the driver runs CUDA 11.4 at most. Update the driver" in error


def test_a_rocm_from_pip_needs_its_toolkit(configure):
    status, said = configure("torch_hip", packages=["_rocm_sdk_core"])
    assert status != 0
    assert "pip install rocm[devel]" in said


def test_a_rocm_from_pip_gives_the_compiler(configure, tmp_path):
    compiler = tmp_path / "_rocm_sdk_devel/lib/llvm/bin/clang++"
    compiler.parent.mkdir(parents=True)
    compiler.write_text(f"#!/bin/sh\ntouch '{tmp_path}/was_run'\nexit 1\n")
    os.chmod(compiler, 0o755)
    configure("torch_hip", packages=["_rocm_sdk_core", "_rocm_sdk_devel"])
    assert (tmp_path / "was_run").exists()


def test_an_old_pytorch_stops_the_build(configure):
    status, said = configure("torch", "-DTILEOPS_GPU=none", version="2.10.0+cpu")
    assert status != 0
    assert "needs PyTorch 2.11 or newer" in said
