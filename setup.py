"""Hands the build to CMake. The package's metadata is in pyproject.toml."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parent.resolve()
LIBTORCH = os.environ.get("TILEOPS_LIBTORCH", "").replace(os.pathsep, ";")


class CMakeBuild(build_ext):
    """Builds the libraries, and installs them with the public headers in torch_tileops/_lib."""

    def run(self) -> None:
        # A Python's own tools count too, even if its environment is not activated.
        tools = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        if shutil.which("cmake", path=tools) is None:
            sys.exit("torch_tileops needs CMake 3.25 or newer: pip install cmake ninja")
        environment = {"NINJA_STATUS": "[%f/%t, %e s] ", **os.environ, "PATH": tools}

        def cmake(*arguments: str | Path) -> None:
            if subprocess.call(["cmake", *arguments], env=environment) != 0:
                sys.exit("torch_tileops could not be built. The cause is above.")

        build = Path(os.environ.get("TILEOPS_BUILD_DIR", ROOT / "build" / "cmake"))
        use_ninja = shutil.which("ninja", path=tools) and not (build / "CMakeCache.txt").exists()
        options = [
            "-UCMAKE_MAKE_PROGRAM",  # pip deletes the ninja of an earlier, isolated build.
            f"-DTILEOPS_PYTHON={sys.executable}",
            f"-DTILEOPS_LIBTORCH={LIBTORCH}",
            "-DTILEOPS_TESTS=OFF",
            "-DCMAKE_INSTALL_LIBDIR=lib",
            f"-DTILEOPS_GPU={os.environ.get('TILEOPS_GPU', 'auto')}",
            *(["-GNinja"] if use_ninja else []),
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        jobs = os.environ.get("MAX_JOBS", str(len(os.sched_getaffinity(0))))
        cmake("-S", ROOT, "-B", build, "-DCMAKE_INSTALL_MESSAGE=NEVER", *options)
        print(f"Compiling with {jobs} jobs. A step can take a few minutes.", flush=True)
        cmake("--build", build, "--parallel", jobs)
        # Also into the source folder, which shadows the installed package for whoever stands in it.
        for folder in [ROOT] if self.inplace else [ROOT, Path(self.build_lib)]:
            prefix = folder / "torch_tileops" / "_lib"
            shutil.rmtree(prefix, ignore_errors=True)  # An earlier binding would not fit.
            cmake("--install", build, "--prefix", prefix)

    def get_outputs(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


class AnyPythonWheel(bdist_wheel):
    """The libraries use no Python C API."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


def requirements() -> list[str]:
    """With no PyTorch to build against, the first import compiles the binding, through ninja."""
    describe = [sys.executable, str(ROOT / "cmake" / "describe_machine.py")]
    has_binding = LIBTORCH or json.loads(subprocess.check_output(describe))["LIBTORCH"]
    return ["torch>=2.11", *([] if has_binding else ["ninja"])]


setup(
    install_requires=requirements(),
    ext_modules=[Extension("torch_tileops._lib.libtileops_kernels", sources=[])],
    cmdclass={"build_ext": CMakeBuild, "bdist_wheel": AnyPythonWheel},
)
