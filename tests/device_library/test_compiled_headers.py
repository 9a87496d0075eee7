"""What nvcc makes of a user's kernel on the installed headers."""

import re
import shutil

import pytest

import torch_tileops
from tests.support.paths import ROOT
from tests.support.processes import run

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
OPTIONS = ["-std=c++17", "--Werror=all-warnings", f"-I{torch_tileops.include_dir()}"]


@pytest.fixture
def nvcc(tmp_path):
    def nvcc(source, *more_options, check=True):
        (tmp_path / "user.cu").write_text(
            f"#include <tileops/tileops.h>\nusing namespace tileops;\n{source}"
        )
        options = [*OPTIONS, *more_options]
        return run("nvcc", *options, "-ptx", "-o", "-", "user.cu", cwd=tmp_path, check=check)

    return nvcc


def ptx_of(nvcc, bodies):
    """The code of one kernel per body, each with `int* p` in scope."""
    kernels = (f'extern "C" __global__ void k{n}(int* p) {{ {b} }}' for n, b in enumerate(bodies))
    codes = dict(re.findall(r"\.entry k(\d+)\((.*?)\n}\n", nvcc("\n".join(kernels)).stdout, re.S))
    return [codes[str(number)] for number in range(len(bodies))]


def test_the_examples_in_the_manual_compile(nvcc):
    examples = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/device-library.md").read_text(), re.S)
    assert nvcc("\n".join(examples)).stdout.count(".entry") == len(examples) > 0


def test_the_host_pass_takes_a_user_s_lambdas_and_constants(nvcc, tmp_path):
    source = """constexpr int kStep = 3;
        __global__ void k(int* p) {
          const auto tile = Tile<int, 2>::generate([&](int i) { return p[i]; }) * kStep;
          atomic_cas(pointers_to(p, map([](auto x) { return x + 1; }, tile)), 0, tile);
        }"""
    nvcc(source)
    assert run("nvcc", *OPTIONS, "-c", "user.cu", cwd=tmp_path).returncode == 0


def test_the_vendor_s_half_types_are_taken(nvcc):
    source = """#include <cuda_bf16.h>
        #include <cuda_fp16.h>
        __global__ void k(__half* a, __nv_bfloat16* b) { atomic_add(a, a[1]); atomic_max(b, 1.F); }
    """
    assert nvcc(source).stdout.count("atom.cas") >= 2


def test_vector_atomics_begin_with_sm_90(nvcc):
    source = """template <class T>
        __global__ void k(T* p, Tile<T, 4> values) { vendor::try_add_four(p, values.elements); }
        void* kernels[] = {(void*)k<float>, (void*)k<Float16>, (void*)k<BFloat16>};
    """
    assert nvcc(source, "-arch=sm_90").stdout.count("red.global.add") == 3
    assert "red.global" not in nvcc(source, "-arch=sm_80").stdout


def test_launch_bounds_fit_every_architecture(nvcc, tmp_path):
    source = """__global__ void TILEOPS_LAUNCH_BOUNDS(32, 64) many_blocks(int* p) { *p = 1; }
        __global__ void TILEOPS_LAUNCH_BOUNDS(512, 8) many_threads(int* p) { *p = 1; }
    """
    asked = re.findall(r"\.minnctapersm (\d+)", nvcc(source, "-arch=sm_90").stdout)
    assert asked == ["32", "4"]
    assert run("nvcc", *OPTIONS, "-arch=all-major", "-c", "user.cu", cwd=tmp_path).returncode == 0


def test_each_order_and_scope_reaches_the_ptx(nvcc):
    orders = {"Relaxed": "relaxed", "Acquire": "acquire", "Release": "release", "AcqRel": "acq_rel"}
    scopes = {"Block": "cta", "Device": "gpu", "System": "sys"}
    wanted = {
        f"*p = atomic_add(p + 1, 1, MemoryOrder::k{o}, MemoryScope::k{s});": f"{order}.{scope}"
        for o, order in orders.items()
        for s, scope in scopes.items()
    }
    wanted["*p = atomic_add(p + 1, 1);"] = "acq_rel.gpu"
    for code, words in zip(ptx_of(nvcc, wanted), wanted.values(), strict=True):
        # With no qualifier, PTX means relaxed at device scope.
        is_plain = words in ("relaxed.cta", "relaxed.gpu")
        assert re.findall(r"atom\.(\S+)\.[su]32", code) == [
            "global.add" if is_plain else f"add.{words}"
        ]


def test_a_branch_on_the_first_illegal_launch_index_is_compiled_away(nvcc):
    is_possible = {}
    for axis, threads, blocks in zip(
        "xyz", (1024, 1024, 64), (2**31 - 1, 65535, 65535), strict=True
    ):
        ranges = {"thread_idx": (0, threads - 1), "block_dim": (1, threads)}
        ranges |= {"block_idx": (0, blocks - 1), "grid_dim": (1, blocks)}
        for name, (low, high) in ranges.items():
            for value in (low - 1, low, high, high + 1):
                body = f"if ({name}().{axis} == {value % 2**32}U) *p = 1;"
                is_possible[body] = low <= value <= high
    stores = ["st.global" in code for code in ptx_of(nvcc, is_possible)]
    assert dict(zip(is_possible, stores, strict=True)) == is_possible


def test_misuse_is_a_clear_compile_error(nvcc):
    misuses = {
        "wave_read_first_lane(Odd());": "only a trivially copyable type can pass between lanes",
        "Tile<int, 2>{} + Tile<int, 3>{};": "tiles must have one shape",
        "Tile<int, 2>{} + Tile<short, 2>{};": "tiles must have one element type",
        "Tile<int, 2>{} * 0.5;": "an integer tile takes only integer scalars",
        "broadcast_to<2, 3>(Tile<int, 2>{});": "does not broadcast to that shape",
        "atomic_xor(p, 1);": "bitwise atomics take integers",
        "ArrayView<float, 2>{}.at(1);": "one index per axis",
    }
    source = "struct Odd { Odd() = default; __device__ Odd(const Odd&) {} };\n"
    errors = nvcc(
        source + f"__global__ void k(float* p) {{ {' '.join(misuses)} }}", check=False
    ).stderr
    assert [message for message in misuses.values() if message not in errors] == []
