"""The types of the string options agree with the library. typed_calls.py is for mypy."""

import inspect
from typing import get_args

import pytest
import torch

import torch_tileops as t

X, INDEX = torch.ones(2), torch.tensor([0, 1])
OPTIONS = {
    "Reduce": lambda word: t.scatter(X, INDEX, reduce=word),
    "ReduceInto": lambda word: t.scatter_reduce(X, 0, INDEX, X, word),
    "OutOfRange": lambda word: t.gather(X, 0, INDEX, out_of_range=word),
    "MemoryOrder": lambda word: t.atomic_add(X.clone(), INDEX, 1, memory_order=word),
    "MemoryScope": lambda word: t.atomic_add(X.clone(), INDEX, 1, memory_scope=word),
}
WORDS = {word for name in OPTIONS for word in get_args(getattr(t, name))} | {"summ", "seq_cst"}


@pytest.mark.parametrize("name", OPTIONS)
def test_an_options_type_has_the_words_that_the_library_takes(name):
    def is_taken(word):
        try:
            OPTIONS[name](word)
        except ValueError:
            return False
        return True

    assert set(filter(is_taken, WORDS)) == set(get_args(getattr(t, name)))


def test_no_option_is_typed_as_any_string():
    loose = [
        f"{name}({parameter.name})"
        for name, function in inspect.getmembers(t, inspect.isfunction)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.annotation is str
    ]
    assert loose == []
