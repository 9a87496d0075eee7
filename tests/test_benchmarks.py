"""The benchmark commands, at a tiny share of their size."""

import json
import re
import sys
from dataclasses import asdict

import pytest
import torch
from PIL import Image

from benchmarks.cases import GROUPS
from benchmarks.measure import measure
from benchmarks.models import COMPARISONS
from benchmarks.scatters import Bins
from tests.support.processes import run


@pytest.fixture(autouse=True)
def _quick_peers(monkeypatch):
    """No time is judged here, and Inductor's scalar loops compile faster than its vector ones."""
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "0")


def test_the_benchmarks_check_and_report_every_case(tmp_path):
    options = ["--share", 2**-10, "--peers", "--device", "cpu", "--out", tmp_path]
    done = run(sys.executable, "-m", "benchmarks", *GROUPS, *options)
    cases = json.loads((tmp_path / "few_bins_cpu.json").read_text())["cases"]
    assert len(cases) > 11
    assert all(f"| {case['name']} " in done.stdout and case["ms"] > 0 for case in cases)
    assert Image.open(tmp_path / "few_bins_cpu.png").width > 500


@pytest.mark.parametrize("name", ["moe_dispatch", "moe_combine", "z_buffer"])
def test_other_formulations_of_a_job_give_its_result(name):
    (case,) = (case for case in GROUPS["jobs"] if case.name == name)
    wanted = {"embedding", "indexing", "sort", "packed"}
    errors = measure(case, 2**-10, torch.device("cpu"), 1e9, wanted.__contains__).peer_errors
    assert max(errors.values()) < 1e-2


@pytest.mark.parametrize(("reduce", "identity"), [("sum", 0), ("prod", 1)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int32, torch.int64])
def test_few_of_the_benchmarks_values_could_be_skipped(dtype, reduce, identity):
    torch.manual_seed(0)
    shape = Bins(100, torch.int8, reduce=reduce, dtype=dtype, length=10_000)
    values, _ = shape(1, torch.device("cpu")).inputs
    assert (values == identity).sum() < 1000


def test_the_training_benchmarks_check_and_report_every_model():
    pytest.importorskip("torch_geometric")
    done = run(sys.executable, "-m", "benchmarks.training", "--share", 2**-10, "--device", "cpu")
    assert [case.name for case in COMPARISONS if f"| {case.name} " not in done.stdout] == []


def test_the_sweep_checks_its_cases_and_draws_a_map(tmp_path):
    options = ["--share", 2**-12, "--peers", "scatter", "--device", "cpu", "--out", tmp_path]
    assert (
        "of 12 are slower"
        in run(sys.executable, "-m", "benchmarks.sweep", *range(12), *options).stdout
    )
    assert Image.open(tmp_path / "sweep_cpu.png").width > 500


def test_the_sweep_runs_without_peers(tmp_path):
    options = ["--share", 2**-12, "--peers", "--device", "cpu", "--out", tmp_path]
    run(sys.executable, "-m", "benchmarks.sweep", 6, *options)
    assert json.loads((tmp_path / "sweep_cpu.json").read_text())["cases"][0]["ms"] > 0


def test_the_unchanged_programs_give_the_same_results():
    table = run(
        sys.executable, "-m", "benchmarks.programs", "--share", 2**-9, "--device", "cpu"
    ).stdout
    differences = [float(row.split("|")[-2]) for row in table.splitlines()[4:]]
    assert len(differences) == 6
    assert max(differences) < 2e-2


def test_what_surrounds_a_graph_layer_is_timed():
    pytest.importorskip("torch_geometric")
    table = run(sys.executable, "-m", "benchmarks.edges", "--share", 2**-9, "--device", "cpu")
    assert len(re.findall(r"^\| \w+ +(\| [\d.]+ +){4}\|$", table.stdout, re.M)) == 5


def test_every_override_is_timed(tmp_path):
    options = "--share", 2**-12, "--cases", 2, "--device", "cpu", "--out", tmp_path / "times.json"
    run(sys.executable, "-m", "benchmarks.overrides", *options)
    assert len({case["op"] for case in json.loads((tmp_path / "times.json").read_text())}) == 13


def test_the_host_benchmark_reports_each_call():
    table = run(sys.executable, "-m", "benchmarks.host", "--device", "cpu").stdout
    assert len(re.findall(r"\| (yes|no) +\| [\d.]+ +\| [\d.]+ ", table)) == 10


def test_the_fit_learns_which_strategy_is_faster(tmp_path):
    """On a made-up GPU whose tables are much faster than the cost model has them."""
    shapes = [Bins(bins, torch.int16, length=2**18) for bins in (10, 30, 100, 300)]
    times = {"table": 3000, "global": 20_000}
    cases = [{"shape": asdict(shape), "is_named": False, "nanoseconds": times} for shape in shapes]
    measured = {"machine": "made up", "limits": [132, 32, 232448, 50 << 20, 3352], "cases": cases}
    (tmp_path / "times.json").write_text(json.dumps(measured, default=str))
    report = run(sys.executable, "-m", "benchmarks.fit", tmp_path / "times.json").stdout
    before, after = re.findall(r"of the best in ([\d.]+)%", report)
    assert float(before) < float(after) == 100


@pytest.mark.backends("cuda")
def test_every_strategy_is_timed(device, tmp_path):
    options = "--cases", 12, "--share", 2**-8, "--out", tmp_path / "times.json"
    run(sys.executable, "-m", "benchmarks.strategies", *options)
    cases = json.loads((tmp_path / "times.json").read_text())["cases"]
    assert {name for case in cases for name in case["nanoseconds"]} >= {"table", "global", "owner"}
