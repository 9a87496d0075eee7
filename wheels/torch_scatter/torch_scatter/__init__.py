"""Puts torch_tileops.compat.torch_scatter in its own place."""

import sys

from torch_tileops import compat

del sys.modules[__name__]  # or install() would take it for the real one
compat.install()
