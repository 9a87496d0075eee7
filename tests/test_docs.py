"""The examples in the manual and the docstrings."""

import doctest
import inspect
import sys

import pytest
import torch

import torch_tileops
from tests.support.paths import ROOT
from tests.support.processes import run

PAGES = [
    page for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")) if ">>>" in page.read_text()
]
FUNCTIONS = [
    name
    for name, value in inspect.getmembers(torch_tileops)
    if name in torch_tileops.__all__ and (inspect.isfunction(value) or inspect.isclass(value))
]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring_examples(name):
    public = {name: getattr(torch_tileops, name) for name in torch_tileops.__all__}
    names = {"torch": torch, "torch_tileops": torch_tileops, **public}
    tests = doctest.DocTestFinder().find(public[name], globs=names)
    assert any(test.examples for test in tests), f"the docstring of {name} has no example"
    for test in tests:
        assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_a_page_runs_in_a_new_process(page, tmp_path):
    if "torch_geometric" in page.read_text():
        pytest.importorskip("torch_geometric")
    # In a source folder, only the import makes the backend known.
    text = ">>> import torch_tileops\n\n" + page.read_text().replace("```", "\n")
    (tmp_path / page.name).write_text(text)
    output = run(sys.executable, "-m", "doctest", "-v", tmp_path / page.name).stdout
    assert f"{text.count('>>> ')} passed" in output
