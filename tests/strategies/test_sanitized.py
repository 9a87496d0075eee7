"""The CPU kernels again, and the GPU kernels in the executor, under AddressSanitizer and UBSan."""

import pytest

from tests.support import emulation
from tests.support.processes import run_pytest

LIBRARY = emulation.library(is_sanitized=True)


@pytest.mark.skipif(not LIBRARY.exists(), reason="needs the executor, built by GCC with libasan")
@pytest.mark.parametrize("machine", ["cpu", *emulation.MACHINES])
def test_every_strategy_is_clean(machine):
    # These take minutes here, and add little to the others.
    slow = ["derivatives", "into_a_target", "subnormal", "any_skew", "sorted", "uniform"]
    slow += [
        "compile",
        "stall",
        "other_reducers and (mean or prod)",
        "finds_a_bad_index and 0.5",
        "every_form and 3000",
        "number_of_bits and 25",
        "many_tiles",
        "million",
        "no_index_of_all_values",
        "hard_values and (usual or ties or largest)",
    ]
    # compute-sanitizer checks waves of 32 on real hardware, and nothing else checks those of 64.
    folders = ["strategies", "device_library", *(["ops"] if machine != "wave32" else [])]
    chosen = " and ".join(f"not ({name})" for name in slow)
    done = run_pytest(
        *(f"tests/{folder}" for folder in folders),
        *("-m", f"sanitized and {machine}", "-k", chosen, "-x", "--capture=sys"),
        TILEOPS_TEST_SANITIZED="1",
        # With the C++ library, or the sanitizer cannot intercept exceptions.
        LD_PRELOAD=f"{LIBRARY.with_name('asan_runtime.txt').read_text().strip()} libstdc++.so.6",
        TILEOPS_TEST_EXAMPLES="50",
        ASAN_OPTIONS="detect_leaks=0:malloc_context_size=2:quarantine_size_mb=32",
    )
    assert "passed" in done.stdout
    assert "skipped" not in done.stdout
