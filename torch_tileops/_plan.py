"""Plans: an index that has been grouped once, for every call that uses it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from ._arguments import require
from ._library import ops
from ._torch_internals import version_of


@dataclass(frozen=True, eq=False)
class Plan:
    """The grouping of an index. It stands wherever that index does.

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
    _FORMAT: ClassVar = 1
    _FIELDS: ClassVar[tuple[str, ...]] = "index", "order", "offsets"

    index: Tensor
    order: Tensor
    offsets: Tensor

    @property
    def dim_size(self) -> int:
        # From a shape, since an int field would make torch.compile compile once per size.
        return self.offsets.numel() - 1

    @property
    def device(self) -> torch.device:
        return self.order.device

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Plan":
        """The same plan on ``device``. It is this one if it is there already."""
        require("device", device, (torch.device, str, int), "a torch.device, a string or an int")
        require("non_blocking", non_blocking, bool, "a bool")
        return self._moved(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def cpu(self) -> "Plan":
        """The same plan on the CPU."""
        return self.to("cpu")

    def cuda(
        self, device: torch.device | str | int | None = None, non_blocking: bool = False
    ) -> "Plan":
        """The same plan on a GPU, by default the current one."""
        return self.to("cuda" if device is None else device, non_blocking)

    def pin_memory(self) -> "Plan":
        """The same plan in pinned memory, from which :meth:`to` need not block."""
        return self._moved(Tensor.pin_memory)

    def check(self) -> "Plan":
        """Raises if the tensors are not a grouping of ``index``. It waits for its stream.

        Calls on a GPU check a loaded or altered plan every time, until this has passed.
        """
        self._run_check()
        if not self.offsets.is_meta:
            self.offsets[0].item()  # A read raises the error, and waits for this stream alone.
        return trusted(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"format": self._FORMAT} | {name: getattr(self, name) for name in self._FIELDS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") != self._FORMAT:
            raise ValueError(
                f"this plan was stored in format {state.get('format')}, but this version of "
                f"torch_tileops reads format {self._FORMAT}; upgrade it, or make the plan again"
            )
        self.__dict__.update({name: state.get(name) for name in self._FIELDS})

    def _grouping(self) -> list[Tensor]:
        """What an operator takes as its `plan`."""
        return [getattr(self, name) for name in self._FIELDS[1:]]

    def _parts(self) -> list[Tensor]:
        return list(self.index) if isinstance(self.index, (tuple, list)) else [self.index]

    def _run_check(self) -> None:
        ops._check_plan.default(self.index, self.order, self.offsets)

    def _moved(self, move: Callable[[Tensor], Tensor]) -> "Plan":
        if self.device.type == "cpu":
            self._check_if_changed()
        own = [*self._parts(), *self._grouping()]
        tensors, count = [move(tensor) for tensor in own], len(self._parts())
        if all(new is old for new, old in zip(tensors, own, strict=True)):
            return self
        index: Any = tensors[0] if isinstance(self.index, Tensor) else tuple(tensors[:count])
        moved = type(self)(index, *tensors[count:])
        return trusted(moved) if self._is_trusted() else moved

    def _stamp(self) -> list[tuple[int, int]]:
        return [(id(t), version_of(t)) for t in (*self._parts(), *self._grouping())]

    def _is_trusted(self) -> bool:
        # A compiler sees no versions, and an exported program not even where a plan came from.
        if torch.compiler.is_compiling():
            return not torch.compiler.is_dynamo_compiling() or hasattr(self, "_checked")
        return getattr(self, "_checked", None) == self._stamp()

    def _check_if_changed(self) -> None:
        for part in self._parts():
            require("a plan's index", part, Tensor, "a tensor")
        for name in self._FIELDS[1:]:
            require(f"a plan's {name}", getattr(self, name), Tensor, "a tensor")
        if self._is_trusted():
            return
        self._run_check()
        if self.device.type == "cpu" and not torch.compiler.is_compiling():
            trusted(self)


@dataclass(frozen=True, eq=False)
class ShapedPlan(Plan):
    """The plan of a tuple, or of an index that is not 1-D. :func:`plan` makes it.

    A tuple's entries and bins are numbered row-major. A tensor is grouped along its last axis, and
    each of its rows has all bins in ``offsets``.

    Attributes:
        bins: An empty tensor of shape ``[0, *dim_size]``.

    Example:
        >>> from torch_tileops import plan
        >>> cells = plan((torch.tensor([1, 0, 1]), torch.tensor([0, 1, 0])), (2, 2))
        >>> cells.order.tolist(), cells.offsets.tolist(), cells.dim_size
        ([1, 0, 2], [0, 0, 1, 3, 3], (2, 2))
    """

    __module__ = "torch_tileops"
    _FORMAT: ClassVar = 2
    _FIELDS: ClassVar[tuple[str, ...]] = "index", "order", "offsets", "bins"

    index: Any
    bins: Tensor

    @property
    def dim_size(self) -> Any:
        return self.bins.shape[1] if isinstance(self.index, Tensor) else tuple(self.bins.shape[1:])

    def _run_check(self) -> None:
        is_tuple = not isinstance(self.index, Tensor)
        ops._check_shaped_plan.default(self._parts(), is_tuple, self._grouping())


def trusted(made: Plan) -> Plan:
    """Spares the plan its check in every call, until one of its tensors changes."""
    object.__setattr__(made, "_checked", None if torch.compiler.is_compiling() else made._stamp())
    return made


torch.export.register_dataclass(Plan, serialized_type_name="torch_tileops.Plan")
torch.export.register_dataclass(ShapedPlan, serialized_type_name="torch_tileops.ShapedPlan")
torch.serialization.add_safe_globals([Plan, ShapedPlan])
