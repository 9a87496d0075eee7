"""Runs the GPU back end on the CPU, through the executor in tests/executor."""

import contextlib
import ctypes
import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.paths import BUILD

MISSING = "the executor is not built; it needs Boost.Context (Debian: libboost-context-dev)."

# Processors (few, to keep launches short), wave size, and shared memory per block.
MACHINES = {"wave32": (4, 32, 227 * 1024), "wave64": (3, 64, 64 * 1024)}
IS_SANITIZED = "TILEOPS_TEST_SANITIZED" in os.environ


def library(is_sanitized=IS_SANITIZED):
    name = "executor_sanitized" if is_sanitized else "executor"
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
    is_sanitized_cpu = backend == "cpu" and IS_SANITIZED
    if backend not in MACHINES and not is_sanitized_cpu:
        yield
        return
    if not library().exists():
        pytest.skip(MISSING)
    executor = load(backend)
    if is_sanitized_cpu:
        executor.plug_in_cpu.restype = ctypes.c_void_p
    earlier = executor.plug_in_cpu() if is_sanitized_cpu else executor.plug_in(*MACHINES[backend])
    try:
        yield
    finally:
        executor.unplug(earlier)
