"""python -m torch_tileops run."""

import sys

import pytest

from tests.support.processes import run

COMMAND = sys.executable, "-m", "torch_tileops", "run"
NARROW = "torch.zeros(2).index_add(0, torch.ones(3, dtype=torch.int8), torch.ones(3)).tolist()"


def test_a_script_runs_as_under_python(tmp_path):
    script = tmp_path / "it's a script.py"
    script.write_text(
        "import sys\nprint(__name__, sys.argv, sys.path, 'torch' in sys.modules)\n1 / 0\n"
    )
    arguments = script, "--report", "-m", "a b"
    plain, ours = (run(*start, *arguments, check=False) for start in ([sys.executable], COMMAND))
    assert (ours.returncode, ours.stdout, ours.stderr) == (1, plain.stdout, plain.stderr)


def test_a_module_and_its_spawned_worker_are_compared(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('own start')")
    (tmp_path / "program.py").write_text(
        f"""import multiprocessing, sys, torch
def work():
    print({NARROW}, flush=True)
if __name__ == "__main__":
    work()
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
    sys.exit(7)
"""
    )
    done = run(*COMMAND, "--compare", "-m", "program", check=False, PYTHONPATH=str(tmp_path))
    assert done.returncode == 7
    assert done.stdout.count("[0.0, 3.0]") == 2
    assert done.stdout.count("own start") > 2
    rows = [line.split() for line in done.stderr.splitlines() if "program.py:3" in line]
    assert [(row[1:3], row[5:]) for row in rows] == [
        (["index_add", "1"], ["0", "torch_tileops"])
    ] * 2


def test_the_ranks_of_torchrun(tmp_path):
    (tmp_path / "rank.py").write_text(f"import torch_tileops, torch\nprint({NARROW}, end='')")
    launcher = "-m", "torch.distributed.run", "--nproc-per-node", 2, "--local-addr=127.0.0.1"
    rendezvous = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"
    done = run(*COMMAND, "--report", *launcher, *rendezvous, tmp_path / "rank.py", PYTHONPATH=".")
    assert done.stdout == "[0.0, 3.0]" * 2
    assert done.stderr.count("rank.py:2") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["absent.py"], "there is no file 'absent.py'"), ([], "name a script")],
)
def test_a_plain_message(arguments, message):
    done = run(*COMMAND, *arguments, check=False)
    assert done.returncode == 2
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
