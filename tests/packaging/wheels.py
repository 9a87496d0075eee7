"""The wheels in dist/, in new environments outside the checkout. `make test-wheel` runs it."""

import os
import re
import signal
import subprocess
import sys
import time
import zipfile

import pytest

from tests.support.paths import CMAKE, ROOT
from tests.support.processes import run

(WHEEL,) = ROOT.glob("dist/torch_tileops-*.whl")
RELEASES = sorted(
    re.findall(r"libtorch_tileops-(\S+)\.so", " ".join(zipfile.ZipFile(WHEEL).namelist())),
    key=lambda release: [*map(int, release.split("."))],
)
PYTHONS = os.environ.get("WHEEL_PYTHONS", "").split() or [sys.executable]
NO_COMPILER = {"CXX": "no-such-compiler"}

# Prints the import's seconds on the processor, which other work on the machine does not inflate.
TRAIN = """
import time, torch

start = time.process_time()
import torch_tileops

print(time.process_time() - start)
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
x, index = torch.randn(50_000, 8, device=device), torch.randint(100, (50_000,), device=device)

def trained(pool):
    weight = torch.eye(8, device=device, requires_grad=True)
    pool(x @ weight).square().mean().backward()
    return weight.detach() - 1e-3 * weight.grad

ours = trained(lambda rows: torch_tileops.scatter(rows, index.to(torch.int8), 0, 100))
stock = trained(lambda rows: rows.new_zeros(100, 8).index_add(0, index, rows))
torch.testing.assert_close(ours, stock)
"""


class Environment:
    def __init__(self, folder, python):
        self.folder, self.python = folder, folder / "env/bin/python"
        run(sys.executable, "-m", "uv", "venv", "--python", python, folder / "env")
        self.variables = {"TORCH_EXTENSIONS_DIR": str(folder / "extensions"), "CCACHE_DISABLE": "1"}

    def install(self, *arguments):
        run(sys.executable, "-m", "uv", "pip", "install", "--python", self.python, *arguments)

    def run(self, *arguments, **options):
        return run(self.python, *arguments, cwd=self.folder, **self.variables, **options)

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [self.python, *arguments],
            cwd=self.folder,
            env=os.environ | self.variables | variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def check_without_a_compiler(self):
        report = self.run("-m", "torch_tileops", **NO_COMPILER).stdout
        assert report.endswith(": ok\n")
        seconds = float(self.run("-c", TRAIN, **NO_COMPILER).stdout)
        print(f"\n{report.splitlines()[1]}: the import adds {seconds:.3f} s", end=" ")
        assert seconds < 0.2
        return report


def test_the_file(tmp_path):
    assert WHEEL.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    assert WHEEL.stat().st_size < 100e6
    zipfile.ZipFile(WHEEL).extractall(tmp_path)
    metadata = next(tmp_path.glob("*.dist-info/METADATA")).read_text()
    assert re.findall(r"^Requires-Dist: ([^;\n]+)$", metadata, re.M) == ["torch>=2.11"]
    libraries = [*tmp_path.rglob("*.so*")]
    assert len(libraries) == 1 + len(RELEASES)
    for library in libraries:
        links = run("readelf", "-d", library).stdout
        assert set(re.findall(r"PATH.*\[(.*)\]", links)) <= {"$ORIGIN"}
        assert not re.search("libcud|libgomp|python", links)
        assert ("libtorch_cpu" in links) == (library.name != "libtileops_kernels.so")


@pytest.mark.parametrize("python", PYTHONS)
def test_it_keeps_working_while_pytorch_is_upgraded(python, tmp_path):
    environment = Environment(tmp_path, python)
    environment.install(WHEEL, f"torch=={RELEASES[0]}")
    for release in RELEASES:
        environment.install(f"torch=={release}")
        assert f"PyTorch {release}" in environment.check_without_a_compiler()


def test_the_wheel_named_torch_scatter(tmp_path):
    environment = Environment(tmp_path, PYTHONS[0])
    environment.install(WHEEL, f"torch=={RELEASES[0]}")
    environment.install("--no-index", *ROOT.glob("dist/torch_scatter-2.1.2+tileops-*.whl"))
    environment.install("--no-index", "torch-scatter==2.1.2")  # as a project would require it
    code = """from torch_scatter.composite import scatter_softmax
import torch, torch_scatter, torch_tileops
assert torch_scatter is torch_tileops.compat.torch_scatter
torch_tileops.compat.install()
print(torch_scatter.scatter_add(torch.tensor([1, 2, 4]), torch.tensor([2, 0, 2])).tolist())"""
    assert environment.run("-c", code).stdout == "[2, 0, 5]\n"


@pytest.fixture(scope="module")
def unknown_release(tmp_path_factory):
    """The newest PyTorch, beneath a wheel that has no binding for it."""
    environment = Environment(tmp_path_factory.mktemp("unknown"), PYTHONS[0])
    environment.install(WHEEL, "torch", "ninja")
    for binding in environment.folder.glob("env/lib/*/*/torch_tileops/_lib/lib/libtorch_tileops-*"):
        binding.unlink()
    return environment


def test_eight_ranks_compile_once_after_a_build_that_was_killed(unknown_release, tmp_path):
    # It notes each compile, and stalls in the first. Optimising would only double this test's time.
    log, compiler = tmp_path / "compiles", tmp_path / "g++"
    compiler.write_text(f"""#!/bin/sh
        case "$*" in *binding.cpp*)
          [ -e {log} ] || {{ echo >{log}; exec sleep 9; }}
          echo >>{log};;
        esac
        exec g++ "$@" -O0""")
    compiler.chmod(0o755)

    killed = unknown_release.start("-c", "import torch_tileops", CXX=str(compiler))
    while not log.exists():
        assert killed.poll() is None, killed.stderr.read()
        time.sleep(0.1)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()

    ranks = [unknown_release.start("-c", TRAIN, CXX=str(compiler)) for _ in range(8)]
    said = "".join(rank.communicate()[1] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [0] * 8, said
    assert len(re.findall("^torch_tileops: compiling its binding for PyTorch", said, re.M)) == 1
    assert log.read_text() == "\n" * 2
    unknown_release.check_without_a_compiler()


def test_a_cmake_project_compiles_the_binding_that_it_lacks(unknown_release, tmp_path):
    prefix = next(unknown_release.folder.glob("env/lib/*/*/torch_tileops/_lib"))
    quick = "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS_DEBUG="
    source = ROOT / "examples/libtorch"
    run(CMAKE, "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", *quick)
    run(CMAKE, "--build", tmp_path)
    assert float(run(tmp_path / "fit_centres", "cpu").stdout.split()[-1]) < 1e-3
