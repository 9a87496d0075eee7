"""`python -m torch_tileops run`. It becomes a plain Python process, whose start enables us."""

import argparse
import atexit
import json
import os
import sys
from pathlib import Path
from typing import NoReturn

from . import report, switch

SETTINGS = "TORCH_TILEOPS_RUN"


def run(arguments: list[str]) -> NoReturn:
    parser = argparse.ArgumentParser(
        "python -m torch_tileops run",
        usage="%(prog)s [--report] [--compare] (script.py | -m module) [its arguments]",
        description="Runs a program, and the Python processes that it starts, under enable().",
        allow_abbrev=False,
    )
    parser.add_argument("--report", action="store_true", help="at exit, print what ran where")
    parser.add_argument(
        "--compare", action="store_true", help="also run and time the stock kernels"
    )
    is_programs = [word == "-m" or not word.startswith("-") for word in arguments]
    start = is_programs.index(True) if any(is_programs) else len(arguments)
    options, program = parser.parse_args(arguments[:start]), arguments[start:]
    if program in ([], ["-m"]):
        parser.error("name a script, or -m and a module")
    if program[0] != "-m" and not os.path.exists(program[0]):
        parser.exit(2, f"{parser.prog}: there is no file {program[0]!r}\n")
    if sys.flags.ignore_environment or sys.flags.no_site:
        parser.error("it does not work with Python's options -E, -I and -S")

    watching = report.ALL_CALLS if options.report else report.FIRST_CALLS
    settings = {
        "watching": report.COMPARING if options.compare else watching,
        "prefix": sys.prefix,
        "process": os.getpid(),
    }
    path = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    changes = {SETTINGS: json.dumps(settings), "PYTHONPATH": os.pathsep.join(filter(None, path))}
    # Before `run` and its arguments come `-m` and the package, as one word or two.
    flags = sys.orig_argv[1 : -len(sys.argv)]
    flags = flags[:-1] if flags[-1:] == ["-m"] else flags
    os.execve(sys.executable, [sys.executable, *flags, *program], os.environ | changes)


def start(watching: int, is_first_process: bool) -> None:
    """In each of the program's processes, once it has imported PyTorch."""
    report.watching = watching
    switch.enable()

    def print_report() -> None:
        if is_first_process or report.rows():
            print(f"\ntorch_tileops, process {os.getpid()}\n{report.report()}", file=sys.stderr)

    if watching != report.FIRST_CALLS:
        atexit.register(print_report)
