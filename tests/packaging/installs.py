"""Each way to install from source, into a new environment. `make test-install` runs it."""

import json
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


def folder(source):
    return [source]


def sdist_without_isolation(source):
    run(
        sys.executable, "-c", "import setuptools.build_meta as m; m.build_sdist('dist')", cwd=source
    )
    return ["--no-build-isolation", *source.glob("dist/*.tar.gz")]


def git_url(source):
    author = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in ["init"], ["add", "."], [*author, "commit", "-m", "All"]:
        run("git", *command, cwd=source)
    return [f"git+{source.as_uri()}"]


@pytest.fixture
def source(tmp_path, monkeypatch):
    # So that ccache, if there is one, recognises the sources wherever pip puts them.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("CCACHE_BASEDIR", str(tmp_path))
    monkeypatch.delenv("TILEOPS_BUILD_DIR", raising=False)
    made = ".git", ".venv*", "build", "dist", "_lib", "*.egg-info", ".*_cache", "__pycache__"
    return shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(*made))


@pytest.fixture
def python(tmp_path):
    venv.create(tmp_path / "env")
    return tmp_path / "env/bin/python"


@pytest.mark.parametrize("package", [folder, git_url, sdist_without_isolation])
def test_it_installs_and_runs(package, source, python, tmp_path):
    # It borrows PyTorch, which is gigabytes.
    own = next(tmp_path.glob("env/lib/*/site-packages"))
    (own / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    shown = run(python, "-m", "pip", "install", "-v", *package(source), cwd=tmp_path).stderr
    assert "Building CXX object" in shown
    shutil.rmtree(source)

    used = run(python, "-c", USE, cwd=tmp_path, CXX="no-compiler-is-needed")
    assert used.stdout.startswith(str(own))
    assert run(python, "-m", "torch_tileops", cwd=tmp_path).stdout.endswith(": ok\n")
    demo = ROOT / "examples/quantize_colors.py"
    run(python, demo, "--steps", 2, "--out", "out.png", cwd=tmp_path)
    assert (tmp_path / "out.png").exists()


def test_ahead_of_pytorch_it_brings_what_the_first_import_needs(source, python):
    plan = "install", "--quiet", "--dry-run", "--no-deps", "--report", "-", source
    report = json.loads(run(sys.executable, "-m", "pip", "--python", python, *plan).stdout)
    assert {"torch>=2.11", "ninja"} <= set(report["install"][0]["metadata"]["requires_dist"])
