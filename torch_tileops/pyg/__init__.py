"""Runs unmodified PyTorch Geometric models on these ops. docs/ecosystem.md has the details."""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from torch import Tensor

from .._torch_internals import script_as
from ..compat._recording import is_scripting
from . import _edges, _stand_ins
from ._deferred import stored

__all__ = ["disable", "enable"]

_TESTED_VERSION = "2.8"

_Function = Callable[..., Any]


class _Swap(NamedTuple):
    owner: Any
    name: str
    old: _Function
    new: _Function


_swaps: list[_Swap] = []


def enable() -> None:
    """Moves PyTorch Geometric's reductions, row look-ups, self-loops and degrees to our ops.

    Layers whose message is a weighted ``x_j`` then store no row per edge.
    It reaches modules and models that exist already, and those that come later. It warns of an
    untested version, and of each function that it leaves alone because it has changed.
    """
    if _swaps:
        return
    pyg, swaps = _import_pyg(), []
    for owner, stand_in in (
        (pyg.utils, _stand_ins.scatter),
        (pyg.utils, _stand_ins.segment),
        (pyg.utils, _stand_ins.softmax),
        (pyg.nn.MessagePassing, _stand_ins._index_select),
        (pyg.utils, _edges.remove_self_loops),
        (pyg.utils, _edges.add_self_loops),
        (pyg.utils, _edges.add_remaining_self_loops),
        (pyg.utils, _edges.degree),
        (pyg.nn.conv.gcn_conv, _edges.gcn_norm),
    ):
        name = stand_in.__name__
        original: Any = getattr(owner, name, None)
        if not _is_pygs_own(original) or _parameters(original) != _parameters(stand_in):
            warnings.warn(
                f"{owner.__name__}.{name} is missing, replaced or changed in torch_geometric "
                f"{pyg.__version__}, so it does not run on torch_tileops",
                stacklevel=2,
            )
            continue
        replacement = _with_fallback(stand_in, original)
        if inspect.isclass(owner):
            replacement = _as_scriptable_method(replacement)
        swaps.append(_Swap(owner, name, original, replacement))
    _swaps.extend(swaps)
    _rebind(swaps)


def disable() -> None:
    """Undoes :func:`enable`, also in the modules that were imported since."""
    undone = [_Swap(owner, name, new, old) for owner, name, old, new in _swaps]
    _swaps.clear()
    if undone:
        _rebind(undone)


def _import_pyg() -> Any:
    try:
        import torch_geometric
    except ModuleNotFoundError as error:
        raise ImportError(
            "torch_tileops.pyg.enable() needs PyTorch Geometric: pip install torch_geometric"
        ) from error
    if not torch_geometric.__version__.startswith(f"{_TESTED_VERSION}."):
        warnings.warn(
            f"torch_tileops is tested with torch_geometric {_TESTED_VERSION}, but "
            f"{torch_geometric.__version__} is installed. Compare your results with and without "
            "torch_tileops.pyg.enable()",
            stacklevel=3,
        )
    return torch_geometric


def _is_pygs_own(function: object) -> bool:
    """A program's own version, even one that wraps the original, has other globals."""
    home = getattr(function, "__globals__", {}).get("__name__", "")
    return bool(home.startswith("torch_geometric."))


def _parameters(function: _Function) -> list[tuple[str, object]]:
    return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]


def _with_fallback(stand_in: _Function, original: _Function) -> _Function:
    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        # disable() cannot reach a reference in an object or a closure, so this checks for itself.
        try:
            result = stand_in(*args, **kwargs) if _swaps else None
        except (TypeError, ValueError):
            result = None  # The original takes these arguments, or has its own error for them.
        except IndexError:
            if _checks_indices(stand_in, [*args, *kwargs.values()]):
                original(*map(stored, args), **kwargs)  # for its own error
            raise
        return original(*map(stored, args), **kwargs) if result is None else result

    # Dynamo limits how often one code object is compiled, so each gets its own.
    replacement.__code__ = replacement.__code__.replace(co_name=original.__name__)  # type: ignore[attr-defined]
    script_as(replacement, original)  # so that a saved model loads without this package
    return replacement


def _checks_indices(stand_in: _Function, arguments: list[Any]) -> bool:
    """Whether the original raises at a bad index. A GPU would abort, and ``segment`` reads on."""
    is_on_cpu = all(argument.is_cpu for argument in arguments if isinstance(argument, Tensor))
    return is_on_cpu and stand_in is not _stand_ins.segment


def _as_scriptable_method(look_up: _Function) -> _Function:
    """TorchScript compiles a method's own source, whatever its ``__prepare_scriptable__`` says."""

    def _index_select(self: Any, src: Tensor, index: Tensor) -> Tensor:
        if not is_scripting():
            rows: Tensor = look_up(self, src, index)
            return rows
        return src.index_select(self.node_dim, index)

    return _index_select


def _rebind(swaps: list[_Swap]) -> None:
    """Replaces a method in its class, or a function in every module that holds it, by any name."""
    functions = {}
    for owner, name, old, new in swaps:
        if inspect.isclass(owner):
            setattr(owner, name, new)
        else:
            functions[id(old)] = new
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # Any ordinary access would make a lazily imported module load.
            names = object.__getattribute__(module, "__dict__")
            if functions.keys().isdisjoint(map(id, list(names.values()))):
                continue  # Most modules hold none, and this is quicker than the loop.
            for key, value in list(names.items()):
                if id(value) in functions:
                    names[key] = functions[id(value)]
