"""The layers of the source: what may depend on what."""

import ast
import graphlib
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.paths import ROOT

CSRC, PACKAGE = ROOT / "csrc", ROOT / "torch_tileops"
# A layer may include itself and those below it. The two back ends do not know each other.
HEIGHTS = {"include": 0, "core": 1, "cpu": 2, "gpu": 2, "kernels.cpp": 3, "ops": 3}
PYTORCH_HEADERS = ("ATen/", "c10/", "torch/", "torch_tileops/")


def includes():
    """Each C++ file, and what it includes as that is written."""
    for file in CSRC.rglob("*"):
        if file.suffix in (".h", ".cuh", ".cpp", ".cu"):
            for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.M):
                yield file, name


def include_edges():
    for file, name in includes():
        places = (folder / name for folder in (file.parent, CSRC, CSRC / "include"))
        # Our runtime/cuda.h includes NVIDIA's <cuda.h>, not itself.
        if header := next((place for place in places if place.is_file() and place != file), None):
            yield file, header.resolve()


def module_file(path):
    return next(filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py")), None)


def import_edges():
    """With those inside functions."""
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                base = file.parents[node.level - 1] if node.level else ROOT
                source = base.joinpath(*(node.module or "").split("."))
                found = [module_file(source / a.name) or module_file(source) for a in node.names]
            elif isinstance(node, ast.Import):
                found = [module_file(ROOT.joinpath(*a.name.split("."))) for a in node.names]
            else:
                continue
            yield from ((file, module) for module in found if module)


def circle_in(edges):
    """Between the files and folders that share a folder, each folder taken as a whole."""
    graph = defaultdict(set)
    for pair in edges:
        depth = len(Path(os.path.commonpath(pair)).parts) + 1
        user, used = (Path(*path.parts[:depth]) for path in pair)
        if pair[0].is_relative_to(CSRC / "include"):  # Released headers cannot change folders.
            user, used = pair
        graph[user].add(used)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return [str(path) for path in reversed(error.args[1])]
    return None


def layer(file):
    return file.relative_to(CSRC).parts[0]


def test_a_circle_through_a_folder_is_seen():
    edges = [(Path("/a/x.h"), Path("/b/y.h")), (Path("/b/z.h"), Path("/a/w.h"))]
    assert circle_in(edges[:1]) is None
    assert set(circle_in(edges)) == {"/a", "/b"}


@pytest.mark.parametrize("find_edges", [include_edges, import_edges])
def test_nothing_depends_in_a_circle(find_edges):
    edges = list(find_edges())
    assert len(edges) > 50
    assert circle_in(edges) is None


def test_no_include_runs_upward():
    upward = [
        f"{file} includes {header}"
        for file, header in include_edges()
        if layer(file) != layer(header) and HEIGHTS[layer(file)] <= HEIGHTS[layer(header)]
    ]
    assert upward == []


def test_only_the_ops_know_pytorch():
    users = {file for file, name in includes() if name.startswith(PYTORCH_HEADERS)}
    assert {file for file in users if layer(file) != "ops"} == {
        CSRC / "include/torch_tileops/ops.h"
    }


def dotted_names(node):
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.Attribute):
        return [ast.unparse(node)]
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return [node.value] if is_text else []  # as for importlib


def test_one_module_names_pytorchs_private_interfaces():
    # Our own private operators lie under torch.ops too.
    private = re.compile(r"torch(?!\.ops\.torch_tileops)(\.\w+)*\._(?!_)\w+")
    found = defaultdict(set)
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            for name in filter(private.match, dotted_names(node)):
                found[str(file.relative_to(PACKAGE))].add(name)
    assert found.pop("_torch_internals.py", None)
    assert dict(found) == {}
