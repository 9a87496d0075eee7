"""Enables torch_tileops once the program imports PyTorch. Until then it changes nothing."""

import contextlib
import importlib.util
import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_FOLDER = os.path.dirname(__file__)
_PACKAGE = os.path.dirname(os.path.dirname(_FOLDER))


def _load(spec: ModuleSpec | None) -> ModuleType | None:
    if spec is None or spec.loader is None:
        return None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_package(_: ModuleType) -> None:
    """It may be built in a folder that the program's path lacks."""
    if "torch_tileops" not in sys.modules:
        spec = importlib.util.find_spec("torch_tileops")
        if spec is None or spec.origin is None:
            sys.path.append(os.path.dirname(_PACKAGE))
        importlib.import_module("torch_tileops")


def _wait_for_pytorch() -> None:
    settings = json.loads(os.environ.get("TORCH_TILEOPS_RUN", "{}"))
    if settings.get("prefix") != sys.prefix:  # another installation of Python
        return

    def start(_: ModuleType) -> None:
        command = importlib.import_module("torch_tileops._stock.command")
        command.start(settings["watching"], settings["process"] == os.getpid())

    file = os.path.join(_PACKAGE, "_after_import.py")
    hooks = _load(importlib.util.spec_from_file_location("_torch_tileops_hooks", file))
    assert hooks is not None
    hooks.after_import("torch", _import_package)
    hooks.after_import("torch_tileops", start)


with contextlib.suppress(ValueError):
    sys.path.remove(_FOLDER)
_wait_for_pytorch()
_load(PathFinder.find_spec("sitecustomize"))  # any that this one hides
