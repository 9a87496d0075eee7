"""The ops as csrc/ops/declarations/ops.h declares them. Checks and rules follow from these."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._library import ops
from ._torch_internals import defaults_of

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Declaration:
    """csrc/ops/declarations/ explains the families in op.h, and the roles in arguments.h."""

    name: str
    op: Any
    family: str
    types: dict[str, str]  # of the arguments, in their order, as the schema spells them
    roles: dict[str, str]
    returns: list[str]  # the results' roles
    is_composite: bool
    out_of_place: str | None  # the op that does the same to a copy

    @property
    def written(self) -> str | None:
        """The argument that changes in place."""
        return next((name for name, type in self.types.items() if "!" in type), None)

    def named(self, *roles: str) -> list[str]:
        """The arguments that have one of these roles, by role."""
        return [name for role in roles for name, own in self.roles.items() if own == role]


def _read(name: str, arguments: list[list[str]], **traits: Any) -> Declaration:
    types = {argument: type for argument, type, _ in arguments}
    roles = {argument: role for argument, _, role in arguments}
    return Declaration(name, getattr(ops, name).default, types=types, roles=roles, **traits)


DECLARATIONS = {name: _read(name, **of) for name, of in json.loads(ops._declarations()).items()}


def in_family(family: str) -> Iterator[Declaration]:
    return (declared for declared in DECLARATIONS.values() if declared.family == family)


def by_name(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Arguments:
    """A call of any operator as a rule gets it, with every argument in order, defaults too."""
    defaults = defaults_of(op)
    return defaults | dict(zip(defaults, args, strict=False)) | dict(kwargs or {})


def without_plans(declared: Declaration, arguments: Arguments) -> Arguments:
    """For an index that no longer fits its plan. What that plan left out stays out."""
    changes: Arguments = {name: None for name in declared.named("plan") if arguments[name]}
    if changes and "out_of_range" in arguments:
        changes["out_of_range"] = "skip"
    return arguments | changes
