"""Fits the GPU's cost model to the times from benchmarks.strategies. It needs no GPU."""

import argparse
import ctypes
import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from .options import SCATTER_STRATEGIES
from .strategies import verdict

CSRC = Path(__file__).parents[1] / "csrc"
TERMS = CSRC / "gpu/dispatch/cost_terms.h"
_TERM = re.compile(r"(?<=  double )(\w+) = ([\d.e+-]+)(?=;)")
# In the order of Reduce, and of the type table.
_REDUCTIONS = ["sum", "mean", "prod", "amax", "amin"]
_TYPES = re.findall(r'^  ROW\(k.*"(\w+)"\)', (CSRC / "core/type_table.h").read_text(), re.M)
# A term that the times say nothing about stays where it is.
_INERTIA = 0.3
_WEIGHT_OF_NAMED = 25  # since those are real jobs
_MARGIN, _WEIGHT_OF_CHOICE = 1.08, 12

Array = NDArray[np.float64]


def question(limits: list[float], shape: dict[str, Any], strategy: str) -> list[float]:
    """The fields of Question, in cost_model.cpp."""
    sizes = [shape[name] or 1 for name in ("planes", "length", "width", "bins")]
    types = [_TYPES.index(shape[name].removeprefix("torch.")) for name in ("dtype", "index_type")]
    reduce = _REDUCTIONS.index(shape["reduce"])
    return [*limits, *sizes, *types, reduce, SCATTER_STRATEGIES.index(strategy)]


def compile_model(questions: Array) -> Callable[[Array], Array]:
    """From the terms to an estimate for each question."""
    sources = [Path(__file__).with_name("cost_model.cpp"), *CSRC.glob("gpu/**/*.cpp")]
    with tempfile.TemporaryDirectory() as folder:
        unit, library = Path(folder, "model.cpp"), Path(folder, "model.so")
        unit.write_text("".join(f'#include "{source}"\n' for source in sources))
        options = "-std=c++17", "-O2", "-shared", "-fPIC", f"-I{CSRC}", f"-I{CSRC / 'include'}"
        subprocess.run(["c++", *options, unit, "-o", library], check=True)
        model = ctypes.CDLL(str(library))

    def estimate(terms: Array) -> Array:
        answers = np.empty(len(questions))
        model.estimate(terms.ctypes, questions.ctypes, len(questions), answers.ctypes)
        return answers

    return estimate


class Measurements:
    """Each array is [case, strategy], and NaN where the strategy did not run."""

    def __init__(self, path: Path) -> None:
        measured = json.loads(path.read_text())
        limits, cases = measured["limits"], measured["cases"]
        self.name = f"{measured['machine']}, {limits[0]} SMs"
        self.times = np.array(
            [
                [case["nanoseconds"].get(name, np.nan) for name in SCATTER_STRATEGIES]
                for case in cases
            ]
        )
        self.weights = np.array([_WEIGHT_OF_NAMED if case["is_named"] else 1 for case in cases])
        questions = [question(limits, c["shape"], s) for c in cases for s in SCATTER_STRATEGIES]
        self._model = compile_model(np.array(questions, dtype=np.float64))

    def estimates(self, terms: Array) -> Array:
        return np.where(np.isnan(self.times), np.nan, self._model(terms).reshape(self.times.shape))

    def errors(self, terms: Array) -> Array:
        """How far each estimate is off, and how far it misleads the choice."""
        estimates = self.estimates(terms)
        best = np.nanmin(self.times, axis=1, keepdims=True)
        # A strategy counts less the further both its time and its estimate are behind the best.
        relevance = np.minimum(1.5 * best / np.minimum(self.times, estimates), 1)
        misses = np.nan_to_num(relevance * np.log(estimates / self.times))
        # A slower strategy should look slower than the best, above all if it would lose much.
        of_best = np.take_along_axis(estimates, np.nanargmin(self.times, 1, keepdims=True), 1)
        lures = np.clip(np.log(_MARGIN * of_best / estimates), 0, None)
        losses = np.nan_to_num(np.sqrt(np.log(self.times / best)) * lures)
        return np.append(misses, _WEIGHT_OF_CHOICE * self.weights[:, None] * losses)

    def judge(self, terms: Array) -> str:
        chosen = np.nanargmin(self.estimates(terms), axis=1)
        taken = self.times[np.arange(len(chosen)), chosen]
        return verdict(list(taken / np.nanmin(self.times, axis=1)))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fit", description=__doc__)
    parser.add_argument("times", nargs="+", type=Path, help="files from benchmarks.strategies")
    parser.add_argument("--write", action="store_true", help=f"put the new terms in {TERMS.name}")
    parser.add_argument("--only", default="", help="fit only the terms whose names match this")
    arguments = parser.parse_args()
    machines = [Measurements(path) for path in arguments.times]
    names, numbers = zip(*_TERM.findall(TERMS.read_text()), strict=True)
    before = np.array(numbers, dtype=np.float64)
    free = [number for number, name in enumerate(names) if re.search(arguments.only, name)]

    def moved(logarithms: Array) -> Array:
        terms = before.copy()
        terms[free] *= np.exp(logarithms)
        return terms

    def errors(logarithms: Array) -> Array:
        terms = moved(logarithms)
        return np.concatenate([*(each.errors(terms) for each in machines), _INERTIA * logarithms])

    fitted = least_squares(errors, np.zeros(len(free)), loss="soft_l1", f_scale=0.2, max_nfev=40)
    after = np.array([float(f"{term:.3g}") for term in moved(fitted.x)])
    for machine in machines:
        print(f"{machine.name}\n  Before: {machine.judge(before)}\n  After: {machine.judge(after)}")
    if arguments.write:
        values = iter(after)
        TERMS.write_text(_TERM.sub(lambda term: f"{term[1]} = {next(values):g}", TERMS.read_text()))
        print(f"Wrote {TERMS}")


if __name__ == "__main__":
    main()
