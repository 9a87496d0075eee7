"""Rules for torch.vmap."""

from . import atomics, bins, messages, plans  # noqa: F401
