"""Each way to install, into a new environment outside the checkout. `make test-install` runs it."""

import shutil
import site
import sys
import venv

import pytest

from tests.support.paths import ROOT
from tests.support.processes import run

USE = """
import pathlib, torch

torch._dynamo.lookup_backend("tileops")
import torch_tileops

package = pathlib.Path(torch_tileops.__file__).parent
headers = pathlib.Path(torch_tileops.include_dir())
prefix = pathlib.Path(torch_tileops.cmake_prefix_path())
for path in (
    package / "py.typed",
    headers / "tileops/tileops.h",
    headers / "torch_tileops/ops.h",
    prefix / "share/cmake/TileOps/TileOpsConfig.cmake",
):
    assert path.exists(), path
print(package)
"""


def sdist(source):
    run(
        sys.executable, "-c", "import setuptools.build_meta as m; m.build_sdist('dist')", cwd=source
    )
    return next(source.glob("dist/*.tar.gz"))


def wheel(source):
    options = "--no-build-isolation", "--no-deps", "--wheel-dir", "dist"
    run(sys.executable, "-m", "pip", "wheel", *options, ".", cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    author = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in ["init"], ["add", "."], [*author, "commit", "-m", "All"]:
        run("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [sdist, wheel, git_url])
def test_it_installs_and_runs(package, tmp_path, monkeypatch):
    # So that ccache, if there is one, recognises the sources wherever pip puts them.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("CCACHE_BASEDIR", str(tmp_path))
    monkeypatch.delenv("TILEOPS_BUILD_DIR", raising=False)
    made = shutil.ignore_patterns(
        ".git",
        ".venv*",
        "build",
        "dist",
        "_lib",
        "*.egg-info",
        ".*_cache",
        ".hypothesis",
        "__pycache__",
    )
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=made)
    requirement = package(source)

    # It borrows PyTorch and the build tools, which are gigabytes.
    venv.create(tmp_path / "env")
    own = next(tmp_path.glob("env/lib/*/site-packages"))
    (own / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", "--no-build-isolation", requirement, cwd=tmp_path)
    shutil.rmtree(source)

    assert run(python, "-c", USE, cwd=tmp_path).stdout.startswith(str(own))
    assert run(python, "-m", "torch_tileops", cwd=tmp_path).stdout.endswith(": ok\n")
    demo = ROOT / "examples/quantize_colors.py"
    run(python, demo, "--steps", 2, "--out", "out.png", cwd=tmp_path)
    assert (tmp_path / "out.png").exists()
