"""Where the source and the build are."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TILEOPS_BUILD_DIR", ROOT / "build" / "cmake"))
