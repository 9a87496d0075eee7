"""The library that `make hip` builds, as far as it can be judged without an AMD GPU."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[2] / "build" / "hip"
LIBRARY = BUILD / "libtileops_kernels.so"
if not LIBRARY.exists():
    pytest.skip("needs `make hip`", allow_module_level=True)

ARCHITECTURES = json.loads((BUILD / "build_info.json").read_text())["architectures"].split(";")
FLOAT_SUM = "Arithmetic<float, false>"
DOUBLE_SUM = "Arithmetic<double, false>"


def output_of(*command, **environment):
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def llvm(tool):
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    return shutil.which(tool, path=rocm / "llvm" / "bin") or f"{tool}-19"


def code_objects(architecture):
    """The GPU code in the library, which holds one of Clang's offload bundles per source file."""
    data = LIBRARY.read_bytes()
    for bundle in re.finditer(b"__CLANG_OFFLOAD_BUNDLE__", data):
        (entries,) = struct.unpack_from("<Q", data, bundle.end())
        place = bundle.end() + 8
        for _ in range(entries):
            offset, size, name_length = struct.unpack_from("<3Q", data, place)
            place += 24 + name_length
            if data[:place].endswith(architecture.encode()):
                yield data[bundle.start() + offset :][:size]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def architecture(request):
    return request.param


@pytest.fixture(scope="module")
def kernels(architecture, tmp_path_factory):
    """Each kernel's instructions and metadata, by its name."""
    path = tmp_path_factory.mktemp(architecture) / "code.o"
    found = {}
    for code in code_objects(architecture):
        path.write_bytes(code)
        listing = re.split(
            r"^\w+ <(\w+)>:$", output_of(llvm("llvm-objdump"), "-d", path), flags=re.M
        )
        instructions = dict(zip(listing[1::2], listing[2::2], strict=True))
        for note in output_of(llvm("llvm-readelf"), "--notes", path).split("\n  - .")[1:]:
            facts = dict(re.findall(r"^    \.(\w+): +(\S+)$", note, flags=re.M))
            found[output_of("c++filt", facts["name"])] = facts | {
                "code": instructions[facts["name"]]
            }
    return found


def named(kernels, *parts):
    matches = [kernel for name, kernel in kernels.items() if all(part in name for part in parts)]
    assert matches, f"no kernel has {parts} in its name"
    return matches


def test_the_wave_width_is_the_architecture_s(architecture, kernels):
    widths = {kernel["wavefront_size"] for kernel in kernels.values()}
    assert widths == {"64" if architecture.startswith("gfx9") else "32"}


def test_uniform_values_go_to_scalar_registers(kernels):
    for kernel in named(kernels, "table_kernel"):
        assert "v_readfirstlane_b32" in kernel["code"]


def test_float_sums_in_shared_memory_are_native(kernels):
    for kernel in named(kernels, "table_kernel", FLOAT_SUM):
        assert "ds_add_f32" in kernel["code"]
        assert not re.search("ds_cmp|flat_atomic", kernel["code"])


def test_double_sums_are_native_where_the_hardware_has_them(architecture, kernels):
    has_them = architecture in ("gfx90a", "gfx942", "gfx950")
    for kernel in named(kernels, "table_kernel", DOUBLE_SUM):
        assert ("ds_add_f64" in kernel["code"]) == has_them


def test_float_adds_in_global_memory_work_on_fine_grained_memory_too(architecture, kernels):
    instruction = re.compile(r"(global|flat|buffer)_atomic_(pk_)?add_b?f\d+.*")
    found = [match[0] for k in kernels.values() for match in instruction.finditer(k["code"])]
    assert bool(found) == (architecture in ("gfx942", "gfx950"))
    assert not [line for line in found if "sc1" in line]  # which marks system scope


def test_only_the_limbs_of_exact_groups_lie_in_scratch_memory(kernels):
    assert len(named(kernels, "table_kernel")) >= 28
    for name, kernel in kernels.items():
        if kernel["private_segment_fixed_size"] != "0" and "::Exact<" not in name:
            # LLVM can reserve room for scalar registers, and then keep them in vector ones.
            assert kernel["sgpr_spill_count"] != "0", name
            assert not re.search("(scratch|buffer)_(load|store)", kernel["code"]), name


def test_every_op_has_a_kernel_under_both_keys_and_says_when_there_is_no_device():
    # A fetched HIP runtime brings a newer C++ library than the one that PyTorch would load first.
    cxx_library = re.search(r"libstdc\+\+\S+ => (\S+)", output_of("ldd", LIBRARY))[1]
    probe = Path(__file__).with_name("probe.py")
    (binding,) = BUILD.glob(f"libtorch_tileops-{metadata.version('torch').partition('+')[0]}*.so")
    report = json.loads(output_of(sys.executable, probe, binding, LD_PRELOAD=cxx_library))
    assert report.keys() >= {"scatter", "scatter_reduce_", "gather", "bincount", "synchronize"}
    for name, by_key in report.items():
        for key in ("CUDA", "HIP"):
            assert by_key[key]["has_kernel"], (name, key)
            if not Path("/dev/kfd").exists():
                assert "could not find an AMD GPU" in by_key[key]["error"], (name, key)
