"""Whether a rewrite is faster than what Inductor makes of the stock op.

It sees shapes, never the data, so it asks for a gain on evenly spread bins. Crowded ones
only slow the stock atomics down. The limits come from the cases in docs/benchmarks.md.
"""

from dataclasses import dataclass

import torch

from .stock import LeftAloneError

# Narrower messages do not repay their sort.
MIN_MESSAGE_WIDTH = 32

# Below this many elements, the fixed cost of calling our op outweighs any gain.
_MIN_ELEMENTS = {"cpu": 2**15, "cuda": 2**21}
# A rewrite goes over the whole target, where the stock op may update a few rows in place.
MIN_ENTRIES_PER_BIN = 2
# On a GPU we win where the bins fit a table in shared memory, and are crowded enough.
_MAX_TABLE_CELLS = 2**15
_MIN_ENTRIES_PER_TABLE_BIN = 128
# A table this small gains more than it costs to store the entries first.
_MAX_CROWDED_CELLS = 2**10
# We also win where a call is so large that sorting its entries pays.
_MIN_SORTED_ELEMENTS = 2**26


@dataclass(frozen=True)
class Work:
    """Sizes are those of the call that is being compiled, or None where they depend on data."""

    device: str
    reduce: str
    entries: int | None
    bins: int | None
    elements: int | None
    width: int | None  # of a row that shares one bin
    stores_entries: bool  # which Inductor would compute on the fly
    tables: int | None = 1  # each of `bins` rows, one per position on the target's other axes
    is_regular: bool = False  # The index follows from sizes alone.
    is_weighted: bool = False


def require_gain(work: Work) -> None:
    entries, bins, elements, width = work.entries, work.bins, work.elements, work.width
    if entries is None or bins is None or elements is None or width is None or work.tables is None:
        raise LeftAloneError("its sizes depend on data")
    if elements < _MIN_ELEMENTS[work.device]:
        raise LeftAloneError(f"{elements} elements are too few")
    if entries < MIN_ENTRIES_PER_BIN * bins:
        raise LeftAloneError(f"{entries} entries are too few for {bins} bins")
    if work.is_regular and work.reduce == "sum":
        raise LeftAloneError("its index is a pattern, which Inductor need not read from memory")
    # Inductor leaves these to the eager kernels, which are slower still.
    if work.reduce != "sum" or torch.are_deterministic_algorithms_enabled():
        return

    cells = work.tables * bins * width
    if work.stores_entries and cells > _MAX_CROWDED_CELLS:
        raise LeftAloneError("Inductor computes its entries without storing them")
    if work.device == "cpu":
        is_plain = not (work.stores_entries or work.is_weighted) and work.tables == 1
        if torch.get_num_threads() == 1 and not is_plain:
            raise LeftAloneError("on one thread, Inductor's loop needs no atomics")
        return
    fits_table = cells <= _MAX_TABLE_CELLS and entries >= _MIN_ENTRIES_PER_TABLE_BIN * bins
    is_partitioned = width == work.tables == 1
    sorts = elements >= _MIN_SORTED_ELEMENTS and (is_partitioned or width >= MIN_MESSAGE_WIDTH)
    if not fits_table and not sorts:
        raise LeftAloneError(f"atomics may be as fast for {entries} rows of {width} in {bins} bins")
