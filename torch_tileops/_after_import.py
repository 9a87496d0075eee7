"""Waits for a module's import. `run` uses it before PyTorch is loaded, so it stands alone."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _AfterImport:
    """A finder that has `action` run once the module `name` has loaded."""

    def __init__(self, name: str, action: Callable[[ModuleType], object]) -> None:
        self.name, self.action, self.is_asking = name, action, False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name or self.is_asking or name in sys.modules:
            return None
        self.is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_asking = False
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:  # A loader may serve many.
                    self.action(module)

            loader.exec_module = load_and_act
        return spec


def after_import(name: str, action: Callable[[ModuleType], object]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AfterImport(name, action))
