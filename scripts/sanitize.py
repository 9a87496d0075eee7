"""Runs the tests of every kernel strategy under one of compute-sanitizer's tools.

A checked process is bound by one core, so the tests are dealt out to several.
"""

import glob
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

MAX_PROCESSES = 8
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


def chosen_tests(tool: str, more_pytest_arguments: list[str]) -> list[str]:
    folders = ["tests/strategies", *glob.glob("tests/ops/[a-z]*/")]
    # These are slow, and reach no kernel that the others do not.
    slow = ["derivatives", "compile", "torch_func", "vmap", "into_a_target"]
    slow += ["million", "stall", "every_time", "accurate", "uniform", "subnormal"]
    slow += ["(finds_a_bad_index and 0.5)", "(hard_values and (usual or ties or largest))"]
    slow += ["(every_form and 3000)", "(number_of_bits and 25)", "(bound and 14)"]
    # A damaged plan may lead to sums that nothing has written.
    left_out = [*slow, "damaged"] if tool == "initcheck" else slow
    names = " and ".join(f"not {name}" for name in left_out)
    options = "-m", "sanitized and cuda", "-k", names, *more_pytest_arguments
    listing = subprocess.check_output([*PYTEST, "--collect-only", *folders, *options], text=True)
    return [line for line in listing.splitlines() if line.startswith("tests/") and "::" in line]


def main() -> None:
    tool, *more_pytest_arguments = sys.argv[1:]
    # Without PyTorch's cache each tensor is an allocation of its own, so that its bounds are known.
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    os.environ.setdefault("TILEOPS_TEST_EXAMPLES", "10")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--print-limit", "5"]
    if tool != "initcheck":  # which must see what PyTorch's kernels wrote
        sanitizer += ["--kernel-name", "kns=torch_tileops"]
    tests = chosen_tests(tool, more_pytest_arguments)
    processes = min(MAX_PROCESSES, len(os.sched_getaffinity(0)), len(tests))

    def check_share(number: int) -> int:
        command = [*sanitizer, *PYTEST, *tests[number::processes]]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        print(f"{tool}, share {number + 1} of {processes}\n{done.stdout}{done.stderr}", flush=True)
        return done.returncode

    with ThreadPoolExecutor(processes) as pool:
        sys.exit(any(list(pool.map(check_share, range(processes)))))


if __name__ == "__main__":
    main()
