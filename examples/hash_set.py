"""A hash set of non-negative int64 keys, with open addressing, that takes many keys at once."""

import torch
from torch import Tensor

import torch_tileops

EMPTY = -1


class HashSet:
    def __init__(self, capacity: int, device: torch.device | str) -> None:
        self.slots = torch.full((capacity,), EMPTY, device=device)

    def _home(self, keys: Tensor) -> Tensor:
        """The first slot to try for each key, by a multiplicative hash."""
        if (keys < 0).any():
            raise ValueError("keys must not be negative")
        return (keys * 0x2545F4914F6CDD1D >> 24) % len(self.slots)

    def add(self, keys: Tensor) -> Tensor:
        """Inserts the keys, and returns whether each was new. Of duplicates, only one is new."""
        home = self._home(keys)
        is_new = torch.zeros_like(keys, dtype=torch.bool)
        is_pending = ~is_new
        for probe in range(len(self.slots)):
            slot = (home + probe) % len(self.slots)
            found = torch_tileops.atomic_cas(self.slots, slot, EMPTY, keys, mask=is_pending)
            is_new |= is_pending & (found == EMPTY)
            is_pending &= (found != EMPTY) & (found != keys)
            if not is_pending.any():
                return is_new
        raise OverflowError(f"the set is full at {len(self.slots)} keys")

    def keys(self) -> Tensor:
        return self.slots[self.slots != EMPTY]


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    keys = torch.randint(100_000, (500_000,), device=device) * 1_000_003
    print(f"{HashSet(2**18, device).add(keys).sum()} distinct keys among {len(keys)}")


if __name__ == "__main__":
    main()
