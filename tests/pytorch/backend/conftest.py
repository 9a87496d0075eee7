"""What the backend logged, and the graphs that it made."""

import functools
import logging

import pytest
import torch
import torch._inductor.compile_fx


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "torch_tileops.compile")
    return lambda: [r.getMessage() for r in caplog.records if r.name == "torch_tileops.compile"]


@pytest.fixture
def graphs(monkeypatch):
    """The rewritten graphs, which are interpreted, since generating their code takes seconds."""
    found = []

    def interpret(module, *args, **kwargs):
        found.append(module)
        return torch._functorch.aot_autograd.make_boxed_func(module)

    compile_fx = functools.partial(torch._inductor.compile_fx.compile_fx, inner_compile=interpret)
    monkeypatch.setattr(torch._inductor.compile_fx, "compile_fx", compile_fx)
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield found
