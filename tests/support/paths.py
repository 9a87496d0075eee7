"""Where the source, the build and CMake are."""

import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TILEOPS_BUILD_DIR", ROOT / "build" / "cmake"))
CMAKE = shutil.which("cmake", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
