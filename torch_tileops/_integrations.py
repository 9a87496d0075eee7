"""Joins the parts of PyTorch that take seconds to import, but only once a program imports them."""

import importlib
from importlib import metadata
from types import ModuleType

from . import _torch_internals as internals
from ._after_import import after_import
from ._compile import aot_inductor, backend


def _register_backend(registry: ModuleType) -> None:
    # A build in the source folder has no entry point. Dynamo refuses a name that it gets both ways.
    if not metadata.entry_points(group="torch_dynamo_backends", name="tileops"):
        registry.register_backend(backend, "tileops")


after_import(internals.BACKEND_REGISTRY, _register_backend)
after_import(internals.CPP_WRAPPER, aot_inductor.check_calls)
after_import(internals.INDUCTOR_ENTRY, aot_inductor.allow_any_fill)
after_import(
    "torch.distributed.tensor", lambda _: importlib.import_module("._dtensor", __package__)
)
