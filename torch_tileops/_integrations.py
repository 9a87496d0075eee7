"""Joins the parts of PyTorch that take seconds to import, but only once a program imports them."""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from . import _torch_internals as internals
from ._compile import aot_inductor, backend


class _AfterImport:
    """A finder that has `action` run once the module `name` has loaded."""

    def __init__(self, name: str, action: Callable[[ModuleType], object]) -> None:
        self.name, self.action = name, action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self.name else None
        if spec is not None:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                self.action(module)

            loader.exec_module = load_and_act
        return spec


def _after_import(name: str, action: Callable[[ModuleType], object]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AfterImport(name, action))


def _register_backend(registry: ModuleType) -> None:
    # A build in the source folder has no entry point. Dynamo refuses a name that it gets both ways.
    if not metadata.entry_points(group="torch_dynamo_backends", name="tileops"):
        registry.register_backend(backend, "tileops")


_after_import(internals.BACKEND_REGISTRY, _register_backend)
_after_import(internals.CPP_WRAPPER, aot_inductor.check_calls)
_after_import(internals.INDUCTOR_ENTRY, aot_inductor.allow_any_fill)
_after_import(
    "torch.distributed.tensor", lambda _: importlib.import_module("._dtensor", __package__)
)
