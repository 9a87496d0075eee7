"""The installed CMake package, from programs with no Python."""

import sys
from pathlib import Path

import pytest

import torch_tileops
from tests.support.paths import BUILD, CMAKE, ROOT
from tests.support.processes import run
from torch_tileops._binding import release

pytestmark = pytest.mark.backends("cpu", "cuda")


def configure(source, folder, prefix, *options, check=True):
    prefix = f"-DCMAKE_PREFIX_PATH={prefix}"
    return run(CMAKE, "-S", source, "-B", folder, prefix, *options, check=check)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Built against what `cmake --install` gives, after that was moved."""
    folder = tmp_path_factory.mktemp("libtorch")
    run(CMAKE, "--install", BUILD, "--prefix", folder / "installed")
    configure(ROOT / "tests/libtorch", folder, (folder / "installed").rename(folder / "moved"))
    run(CMAKE, "--build", folder)
    return folder


def test_programs_call_every_op_and_its_backward(device, programs):
    assert "python" not in run("readelf", "-d", programs / "every_op").stdout.partition("PATH")[0]
    assert run(programs / "every_op", device).stdout == "ok\n"
    assert float(run(programs / "example/fit_centres", device).stdout.split()[-1]) < 1e-3


def test_an_old_libtorch_is_refused_by_version(tmp_path):
    version = tmp_path / "share/cmake/Torch/TorchConfigVersion.cmake"
    version.parent.mkdir(parents=True)
    version.write_text('set(PACKAGE_VERSION "2.10.0")')
    prefix, other = torch_tileops.cmake_prefix_path(), f"-DTILEOPS_LIBTORCH={tmp_path}"
    error = configure(ROOT / "examples/libtorch", tmp_path, prefix, other, check=False).stderr
    assert "needs LibTorch 2.11 or newer" in error
    assert "2.10.0" in error


def test_a_missing_libtorch_is_named(tmp_path):
    prefix = torch_tileops.cmake_prefix_path()
    done = configure(
        ROOT / "examples/libtorch", tmp_path, prefix, "-DTILEOPS_LIBTORCH=", check=False
    )
    assert "found no LibTorch" in done.stderr


def test_the_build_needs_no_python(tmp_path):
    root = Path(sys.modules["torch"].__file__).parent
    options = f"-DTILEOPS_LIBTORCH={root}", "-DTILEOPS_PYTHON=false", "-DTILEOPS_GPU=none"
    chosen = f"binding: PyTorch {release(torch_tileops.build_info()['torch'])}\n"
    assert chosen in configure(ROOT, tmp_path, "", *options).stdout
