"""Runs the GPU back end on the CPU, through the executor in tests/executor."""

import contextlib
import ctypes
import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BUILD = Path(os.environ.get("TILEOPS_BUILD_DIR", ROOT / "build" / "cmake"))
MISSING = "the executor is not built; it needs Boost.Context (Debian: libboost-context-dev)."

# Processors (few, to keep launches short), wave size, and shared memory per block.
MACHINES = {"wave32": (4, 32, 227 * 1024), "wave64": (3, 64, 64 * 1024)}


def library(name=None):
    name = name or os.environ.get("TILEOPS_TEST_EXECUTOR", "executor")
    return BUILD / "tests" / "executor" / f"lib{name}.so"


@functools.cache
def load(machine):
    with tempfile.TemporaryDirectory() as folder:
        executor = ctypes.CDLL(shutil.copy(library(), Path(folder) / f"{machine}.so"))
    executor.plug_in.restype = ctypes.c_void_p
    executor.unplug.argtypes = [ctypes.c_void_p]
    return executor


@contextlib.contextmanager
def plugged_in(backend):
    if backend not in MACHINES:
        yield
        return
    if not library().exists():
        pytest.skip(MISSING)
    earlier = load(backend).plug_in(*MACHINES[backend])
    try:
        yield
    finally:
        load(backend).unplug(earlier)
