"""Programs and files from earlier releases keep working.

tests/released/ holds what they rely on. `python -m tests.packaging.test_interface` adds new names.
"""

import inspect
import json
import pickle
from pathlib import Path

import pytest
import torch

import torch_tileops
from tests.support.paths import ROOT
from tests.support.programs import assert_same, with_gradients

pytestmark = pytest.mark.newest

RELEASED = ROOT / "tests" / "released"
INTERFACE = json.loads((RELEASED / "interface.json").read_text())


def signatures():
    exported = {name: getattr(torch_tileops, name) for name in torch_tileops.__all__}
    functions = {n: f for n, f in exported.items() if inspect.isfunction(f) or inspect.isclass(f)}
    functions |= {"Plan.to": torch_tileops.Plan.to, "Plan.check": torch_tileops.Plan.check}
    functions |= {"compat.install": torch_tileops.compat.install}
    functions |= {f"pyg.{n}": getattr(torch_tileops.pyg, n) for n in torch_tileops.pyg.__all__}

    def without_types(function):
        parameters = inspect.signature(function).parameters.values()
        return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))

    return {name: without_types(function) for name, function in functions.items()}


def schemas():
    """With the private ones, which exported programs hold too."""
    ours = (s for s in torch._C._jit_get_all_schemas() if s.name.startswith("torch_tileops::"))
    test_hooks = "_strategy"
    return {schema.name: str(schema) for schema in ours if not schema.name.endswith(test_hooks)}


def accepts_every_call(new, old):
    def split(signature):
        positional, _, keywords = signature[1:-1].partition("*")
        return [[p for p in part.split(", ") if p] for part in (positional, keywords)]

    (positional, keywords), (old_positional, old_keywords) = split(new), split(old)
    added = positional[len(old_positional) :] + keywords
    return (
        positional[: len(old_positional)] == old_positional
        and set(old_keywords) <= set(added)
        and all("=" in parameter for parameter in added)
    )


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("(a, b=1, d=0, *, e=0, c=2)", True),
        ("(a, b=1, c=2)", True),
        ("(a, d=0, b=1, *, c=2)", False),
        ("(a, b=1, *, c=3)", False),
        ("(a, b=1, *, c=2, d)", False),
        ("(a, *, b=1, c=2)", False),
    ],
)
def test_what_counts_as_a_break(new, is_compatible):
    assert accepts_every_call(new, "(a, b=1, *, c=2)") == is_compatible


def test_functions():
    today = signatures()
    assert today.keys() == INTERFACE["functions"].keys()
    for name, released in INTERFACE["functions"].items():
        assert accepts_every_call(today[name], released), name


def test_operators():
    today, parse = schemas(), torch._C.parse_schema
    assert today.keys() == INTERFACE["operators"].keys()
    for name, released in INTERFACE["operators"].items():
        assert parse(today[name]).is_backward_compatible_with(parse(released)), name


def test_a_stored_plan():
    path = RELEASED / "plan_format_1"
    for plan in torch.load(f"{path}.pt"), pickle.loads(Path(f"{path}.pickle").read_bytes()):
        assert plan.index.tolist() == [2, 0, 9, 2]
        assert torch_tileops.scatter(torch.tensor([1, 2, 4, 8]), plan).tolist() == [2, 0, 9]


def test_an_exported_program():
    """It calls every public op. The results and gradients are those that 0.1.0 gave."""
    module = torch.export.load(RELEASED / "program_0.1.0.pt2").module()
    run = torch.load(RELEASED / "program_0.1.0_run.pt")
    assert_same(with_gradients(module, *run["inputs"]), run["results"])


if __name__ == "__main__":
    for kind, today in ("functions", signatures()), ("operators", schemas()):
        INTERFACE[kind] = today | INTERFACE.get(kind, {})
    (RELEASED / "interface.json").write_text(json.dumps(INTERFACE, indent=1, sort_keys=True) + "\n")
