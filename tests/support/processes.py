"""For what only a fresh process can show."""

import os
import subprocess
import sys

from tests.support.paths import ROOT


def run(*command, check=True, cwd=ROOT, timeout=None, **environment):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
        timeout=timeout,
    )
    assert not check or done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done


def run_python(code, **options):
    return run(sys.executable, "-c", f"import torch, torch_tileops\n{code}", **options)


def run_pytest(*arguments, **options):
    return run(
        sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments, **options
    )
