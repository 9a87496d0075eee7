"""Plans: an index that has been grouped once, for every call that uses it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ._arguments import require
from ._library import ops
from ._torch_internals import version_of

_FORMAT = 1
_FIELDS = ("index", "order", "offsets")


@dataclass(frozen=True, eq=False)
class Plan:
    """The grouping of a 1-D index. It stands wherever that index does.

    Make one with :func:`plan` or :func:`plan_from_offsets`.

    Attributes:
        index: Each entry's bin. One that is out of range is left out.
        order: The entries, by bin and then by position. It lists every entry once: those that are
            left out lie beyond ``offsets[-1]``, by position. In a plan from offsets, those
            ahead of the first bin lie before ``offsets[0]``.
        offsets: Bin ``b`` holds the entries ``order[offsets[b]:offsets[b + 1]]``.

    Example:
        >>> from torch_tileops import plan
        >>> edges = plan(torch.tensor([2, 0, 2]), 3)
        >>> edges.order.tolist(), edges.offsets.tolist(), edges.dim_size
        ([1, 0, 2], [0, 1, 1, 3], 3)
    """

    __module__ = "torch_tileops"  # the name that pickles hold

    index: Tensor
    order: Tensor
    offsets: Tensor

    @property
    def dim_size(self) -> int:
        # From a shape, since an int field would make torch.compile compile once per size.
        return self.offsets.numel() - 1

    @property
    def device(self) -> torch.device:
        return self.index.device

    def to(self, device: torch.device | str | int) -> "Plan":
        """The same plan on ``device``."""
        require("device", device, (torch.device, str, int), "a torch.device, a string or an int")
        if self.device.type == "cpu":
            self._check_if_changed()
        moved = Plan(self.index.to(device), self.order.to(device), self.offsets.to(device))
        return trusted(moved) if self._is_trusted() else moved

    def check(self) -> "Plan":
        """Raises if the tensors are not a grouping of ``index``. It waits for its stream.

        Calls on a GPU check a loaded or altered plan every time, until this has passed.
        """
        ops._check_plan.default(self.index, self.order, self.offsets)
        if not self.offsets.is_meta:
            self.offsets[0].item()  # A read raises the error, and waits for this stream alone.
        return trusted(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _FORMAT} | {name: getattr(self, name) for name in _FIELDS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") != _FORMAT:
            raise ValueError(
                f"this plan was stored in format {state.get('format')}, but this version of "
                f"torch_tileops reads format {_FORMAT}; upgrade it, or make the plan again"
            )
        self.__dict__.update({name: state.get(name) for name in _FIELDS})

    def _stamp(self) -> list[tuple[int, int]]:
        tensors = self.index, self.order, self.offsets
        return [(id(t), version_of(t)) for t in tensors]

    def _is_trusted(self) -> bool:
        # A compiler sees no versions, and an exported program not even where a plan came from.
        if torch.compiler.is_compiling():
            return not torch.compiler.is_dynamo_compiling() or hasattr(self, "_checked")
        return getattr(self, "_checked", None) == self._stamp()

    def _check_if_changed(self) -> None:
        for name in _FIELDS:
            require(f"a plan's {name}", getattr(self, name), Tensor, "a tensor")
        if self._is_trusted():
            return
        ops._check_plan.default(self.index, self.order, self.offsets)
        if self.device.type == "cpu" and not torch.compiler.is_compiling():
            trusted(self)


def trusted(made: Plan) -> Plan:
    """Spares the plan its check in every call, until one of its tensors changes."""
    object.__setattr__(made, "_checked", None if torch.compiler.is_compiling() else made._stamp())
    return made


torch.export.register_dataclass(Plan, serialized_type_name="torch_tileops.Plan")
torch.serialization.add_safe_globals([Plan])
