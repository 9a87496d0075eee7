"""Runs clang-tidy on each C++ file once: `tidy.py BUILD_FOLDER FILE...`.

Left to itself, it would check a file again for each target that compiles it, and read PyTorch's
headers again for each file of a unity build.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def sources_in(unit: Path) -> set[Path]:
    if unit.parent.name not in ("Unity", "units"):
        return {unit}
    names = re.findall(r'#include "(.+)"', unit.read_text())
    return {(unit.parent / name).resolve() for name in names}


def main() -> None:
    build, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    wanted, left, commands = set(files), set(files), []
    for command in json.loads((build / "compile_commands.json").read_text()):
        sources = sources_in(Path(command["file"]))
        if sources <= wanted and sources & left:
            commands.append(command)
            left -= sources
    # A file that no chosen command compiles gets the flags of its neighbours.
    units = [*(command["file"] for command in commands), *left]
    units.sort(key=lambda unit: -len(sources_in(Path(unit))))

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps(commands))
        tidy = ["clang-tidy", "--quiet", "-p", folder]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            sys.exit(any(list(pool.map(lambda unit: subprocess.call([*tidy, unit]), units))))


if __name__ == "__main__":
    main()
