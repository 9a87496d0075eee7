"""Runs the tests of every kernel strategy under one of compute-sanitizer's tools."""

import glob
import os
import sys

tool, *more_pytest_arguments = sys.argv[1:]
# Without PyTorch's cache each tensor is an allocation of its own, so that its bounds are known.
os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
os.environ.setdefault("TILEOPS_TEST_EXAMPLES", "10")
sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
# initcheck must see what PyTorch's kernels wrote.
only_ours = [] if tool == "initcheck" else ["--kernel-name", "kns=torch_tileops"]
folders = ["tests/strategies", *glob.glob("tests/ops/[a-z]*/")]
# These are slow, and reach no kernel that the others do not.
slow = ["derivatives", "compile", "torch_func", "vmap", "into_a_target"]
slow += ["million", "stall", "every_time", "accurate"]
# A damaged plan may lead to sums that nothing has written.
left_out = [*slow, "damaged"] if tool == "initcheck" else slow
chosen = " and ".join(f"not {name}" for name in left_out)
tests = [*folders, "-m", "sanitized and cuda", "-k", chosen, *more_pytest_arguments]
os.execvp(sanitizer[0], [*sanitizer, *only_ours, sys.executable, "-m", "pytest", "-q", *tests])
