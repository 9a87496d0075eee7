"""The back ends that each test runs on."""

import ctypes
import gc
import os
import tempfile

import pytest

# Before torch is imported: what an earlier build compiled must not be reused.
_inductor_cache = tempfile.TemporaryDirectory(prefix="inductor-")
os.environ["TORCHINDUCTOR_CACHE_DIR"] = _inductor_cache.name
# In each process, Inductor would spend seconds on trying out the compiler, on starting helpers
# and on optimising glue.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
os.environ.setdefault("AOT_INDUCTOR_COMPILE_WRAPPER_OPT_LEVEL", "O0")
# An idle thread that spins takes its core from another worker.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import hypothesis  # noqa: E402
import torch  # noqa: E402

import torch_tileops  # noqa: E402
from tests.support import emulation  # noqa: E402
from tests.support.paths import BUILD  # noqa: E402

pytest.register_assert_rewrite("tests.support.reference", "tests.support.atomic_reference")

HAS_GPU = torch.cuda.is_available() and torch_tileops.build_info()["gpu"] != "none"
BACKENDS = ["cpu", "cuda", *emulation.MACHINES]


def pytest_configure(config):
    for name in BACKENDS:
        config.addinivalue_line("markers", f"{name}: the test's run on this back end")
    hypothesis.settings.register_profile(
        "seeded",
        derandomize=config.getoption("hypothesis_seed", None) is None,
        database=None,
        deadline=None,
        max_examples=int(os.environ.get("TILEOPS_TEST_EXAMPLES", "150")),
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("backends")
        names = only.args if only else BACKENDS
        runs = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in names]
        metafunc.parametrize("backend", runs)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through all of PyTorch and every test


def pytest_terminal_summary(terminalreporter):
    if not HAS_GPU:
        terminalreporter.write_line("Skipped the tests on a real GPU: none is usable here.")
    if not emulation.library().exists():
        terminalreporter.write_line(f"Skipped the emulated GPUs: {emulation.MISSING}")


@pytest.fixture
def device(backend):
    """Where the test's tensors go. An emulated GPU runs the GPU kernels on CPU tensors."""
    torch.manual_seed(0)
    if backend == "cuda" and not HAS_GPU:
        pytest.skip("needs a GPU")
    with emulation.plugged_in(backend):
        yield torch.device("cuda:0" if backend == "cuda" else "cpu")
        torch_tileops.synchronize()  # no test may leave an error behind


@pytest.fixture
def guarded_memory():
    """Guard bands around every CPU tensor and workspace, and so around an emulated GPU's."""
    if emulation.IS_SANITIZED:  # whose own bands see reads too
        yield None
        return
    allocator = ctypes.CDLL(str(BUILD / "tests" / "libtest_allocator.so"))
    allocator.use_guards(True)
    yield allocator
    allocator.use_guards(False)
    assert allocator.take_broken_bands() == 0


@pytest.fixture
def call(backend, device):
    """Calls an entry point of tests/kernels with ints and tensors."""
    path = BUILD / "tests" / "libtest_kernels.so"
    if backend == "cuda" and not path.exists():
        pytest.skip("needs the kernels that `make test` builds")
    library = ctypes.CDLL(str(path)) if backend == "cuda" else emulation.load(backend)

    def call(name, *arguments):
        plain = (ctypes.c_void_p(a.data_ptr()) if torch.is_tensor(a) else a for a in arguments)
        assert getattr(library, name)(*plain) == 0

    return call


@pytest.fixture
def deterministic_mode():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()


@pytest.fixture
def two_threads():
    earlier = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(earlier)
