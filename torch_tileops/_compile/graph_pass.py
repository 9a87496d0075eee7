"""The passes over the joint graph, which holds the forward and the backward computation."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, Node

from .._torch_internals import graph_pass_class, hash_of_files
from .builder import Builder
from .negatives import needing_a_check, refuse_negatives
from .nodes import fake, is_backward, same
from .rewrite import Rewrite
from .saving import save_what_may_change
from .stock import LeftAloneError, is_scatter, read_scatter

log = logging.getLogger("torch_tileops.compile")
CustomGraphPass = graph_pass_class()


class _AfterUsersPasses(CustomGraphPass):  # type: ignore[misc, valid-type]
    """Takes the place of a user's pass, or list of passes, and runs them first."""

    def __init__(self, earlier: Any, setting: object = None) -> None:
        passes = earlier if isinstance(earlier, (list, tuple)) else [earlier]
        self.earlier: list[Callable[[Graph], None]] = [p for p in passes if p is not None]
        self.setting = setting

    def __call__(self, graph: Graph) -> None:
        for users_pass in self.earlier:
            users_pass(graph)

    def uuid(self) -> Any:
        """None turns the cache off, since a cached graph would log nothing."""
        earlier = [p.uuid() if isinstance(p, CustomGraphPass) else None for p in self.earlier]
        if not all(earlier) or log.isEnabledFor(logging.INFO):
            return None
        sources = tuple(sorted(map(str, Path(__file__).parent.glob("*.py"))))
        return hash_of_files(sources, f"{self.setting} {earlier} {torch.get_num_threads()}")


class RewritePass(_AfterUsersPasses):
    def __init__(self, always: bool, earlier: Any) -> None:
        super().__init__(earlier, setting=always)
        self.always = always

    def __call__(self, graph: Graph) -> None:
        super().__call__(graph)
        builder, unchecked = Builder(graph), needing_a_check(graph)
        for node in list(filter(is_scatter, graph.nodes)):
            self._rewrite(builder, node)
        builder = Builder(graph)  # Nodes that the first one made may come too late to reuse.
        for node in unchecked:
            with builder.before(node):
                refuse_negatives(builder, node)
        # This also drops the checks of the calls that a rewrite has replaced.
        graph.eliminate_dead_code()

    def _rewrite(self, builder: Builder, node: Node) -> None:
        try:
            with builder.before(node):
                rewrite = Rewrite(builder, read_scatter(builder, node))
                if not self.always:
                    rewrite.require_gain()
                result = rewrite.build()
                _require_same_layout(result, node)
        except LeftAloneError as reason:
            log.info("left %s alone: %s", _describe(node), reason)
        except Exception as error:  # The stock op is right whatever went wrong here.
            log.info("left %s alone: its rewrite cannot be built: %r", _describe(node), error)
        else:
            # Later passes tell from these values which nodes are views of one another.
            result.meta["val"] = fake(node)
            node.replace_all_uses_with(result)
            log.info("rewrote %s as %s", _describe(node), rewrite)


class SavingPass(_AfterUsersPasses):
    def __call__(self, graph: Graph) -> None:
        super().__call__(graph)
        save_what_may_change(graph)


def _require_same_layout(result: Node, stock: Node) -> None:
    ours, theirs = fake(result), fake(stock)
    is_alike = same(ours.shape, theirs.shape) and same(ours.stride(), theirs.stride())
    if not is_alike or ours.dtype != theirs.dtype:
        raise LeftAloneError("its rewrite would have another shape, layout or type")


def _describe(node: Node) -> str:
    """Such as "index_add (backward of `x = y[i]`)"."""
    name = str(node.meta.get("original_aten") or node.target).split(".")[1]
    lines = [line.strip() for line in (node.meta.get("stack_trace") or "").splitlines()]
    source = next((line for line in reversed(lines) if line.strip("^~ ")), "?")
    return f"{name} ({'backward of ' if is_backward(node) else ''}`{source}`)"
