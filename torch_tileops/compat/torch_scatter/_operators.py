"""``torch.ops.torch_scatter``, which archives that were saved with the real package call."""

import torch

from .. import torch_scatter

_SCATTER = "Tensor src, Tensor index, int dim, Tensor? out, int? dim_size"
_COO = "Tensor src, Tensor index, Tensor? out, int? dim_size"
_CSR = "Tensor src, Tensor indptr, Tensor? out"
_REDUCTIONS = ("sum", "mean", "min", "max")
_ARGUMENTS = {
    **{f"scatter_{reduce}": _SCATTER for reduce in (*_REDUCTIONS, "mul")},
    **{f"segment_{reduce}_coo": _COO for reduce in _REDUCTIONS},
    **{f"segment_{reduce}_csr": _CSR for reduce in _REDUCTIONS},
    "gather_coo": "Tensor src, Tensor index, Tensor? out",
    "gather_csr": _CSR,
}

# The operators last as long as their library.
_libraries: list[torch.library.Library] = []


def define_operators() -> None:
    if hasattr(torch.ops.torch_scatter, "scatter_max"):
        return
    library = torch.library.Library("torch_scatter", "FRAGMENT")
    _libraries.append(library)
    for name, arguments in _ARGUMENTS.items():
        results = "(Tensor, Tensor)" if {"min", "max"} & set(name.split("_")) else "Tensor"
        # The schemas do not say that `out` is written, so TorchScript must assume so.
        library.define(f"{name}({arguments}) -> {results}", alias_analysis="CONSERVATIVE")
        library.impl(name, getattr(torch_scatter, name), "CompositeImplicitAutograd")
