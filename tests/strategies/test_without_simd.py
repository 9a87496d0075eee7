"""The tests marked `without_simd` again, as on a processor without AVX2."""

from tests.support.processes import run_pytest


def test_the_cpu_kernels_without_vector_instructions():
    chosen = "-m", "without_simd and cpu", "tests/strategies", "tests/ops"
    assert "passed" in run_pytest(*chosen, ATEN_CPU_CAPABILITY="default").stdout
