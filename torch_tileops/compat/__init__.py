"""Other libraries' interfaces on these ops. docs/ecosystem.md has the differences."""

import importlib.util
import sys
import warnings

from . import torch_scatter
from .torch_scatter._operators import define_operators

__all__ = ["install", "torch_scatter"]


def install() -> None:
    """Makes ``import torch_scatter`` give :mod:`torch_tileops.compat.torch_scatter`.

    It holds for this process, and wins over an installed torch_scatter. It also reaches a PyTorch
    Geometric that was imported earlier, and defines the operators in ``torch.ops.torch_scatter``.

    Raises:
        RuntimeError: The real one is already imported, so modules may have bound its functions.
    """
    imported = sys.modules.get("torch_scatter")
    if imported is not None and imported is not torch_scatter:
        raise RuntimeError(
            f"the real torch_scatter is already imported ({imported!r}). Call "
            "torch_tileops.compat.install() before importing it, or any package that imports it, "
            "such as torch_geometric"
        )
    # Submodules too, or importing one under its new name would load a second copy.
    for name, module in list(sys.modules.items()):
        if name.startswith(torch_scatter.__name__):
            sys.modules[name.removeprefix(f"{__name__}.")] = module
    define_operators()
    if imported is None and "torch_geometric.typing" in sys.modules:
        _tell_pytorch_geometric()


def _tell_pytorch_geometric() -> None:
    """It looks for torch_scatter once, at its import, and its modules copy what it found."""
    found = {"torch_scatter": torch_scatter, "WITH_TORCH_SCATTER": True}
    for name, module in list(sys.modules.items()):
        if name.startswith("torch_geometric.") and module is not None:
            vars(module).update({key: found[key] for key in found.keys() & vars(module)})
    has_sparse = getattr(sys.modules["torch_geometric.typing"], "WITH_TORCH_SPARSE", True)
    if not has_sparse and importlib.util.find_spec("torch_sparse"):
        warnings.warn(
            "torch_geometric goes on without torch_sparse, which it could not import while "
            "torch_scatter was missing. Call torch_tileops.compat.install() before importing it",
            stacklevel=3,
        )
