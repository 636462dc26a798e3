"""Which nodes of Dynamo's graph the compiler may have.

A compiler takes a tensor for a value. It may copy one, write all of it back to change a part, and
read it earlier or later than the program does. None of that is right for symmetric memory, whose
address matters and which peers write. So every node that touches such memory runs eagerly, and so
do our calls that order it. Each run of nodes between two of those is a segment for the compiler.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .. import _job
from .calls import CALLS, DESTINATIONS, SYMMETRIC, SYMMETRIC_WRITTEN, Call, slots_of
from .inputs import attribute_of, is_symmetric, tensors_in

# The region that AOTAutograd inlines, so that the collectives in it keep their order. It inlines a
# checkpointed one too, but may then repeat some of them in the backward pass, in any order.
_INLINED = "autograd_function_apply"


def value_of(node: Node) -> Any:  # noqa: ANN401
    return node.meta.get("example_value")


def _storages(nodes: Iterable[Node]) -> set[int]:
    return {t.untyped_storage()._cdata for node in nodes for t in tensors_in(value_of(node))}


def _call_of(node: Node) -> Call | None:
    packet = getattr(node.target, "overloadpacket", node.target)
    space, _, name = getattr(packet, "_qualified_op_name", "").partition("::")
    return CALLS.get(name) if space == "warpshmem" else None


def _calls_in(
    module: GraphModule, node: Node, *, is_inlined: bool = True
) -> Iterator[tuple[Call, Node, bool]]:
    """Our calls that the node makes, each with whether only inlined regions lie around it."""
    if call := _call_of(node):
        yield call, node, is_inlined
    is_inlined = is_inlined and getattr(node.target, "__name__", None) == _INLINED
    for other in node.all_input_nodes:
        if other.op == "get_attr" and isinstance(body := attribute_of(module, other), GraphModule):
            for inner in body.graph.nodes:
                yield from _calls_in(body, inner, is_inlined=is_inlined)


def _may_be_recomputed(node: Node) -> bool:
    """With these settings a backward pass repeats any op, where its rank finds that cheap."""
    config = importlib.import_module("torch._functorch.config")
    is_annotated = any("memory_budget" in key for key in [*node.meta, *node.meta.get("custom", ())])
    is_limited = is_annotated or config.activation_memory_budget < 1
    return (
        is_limited or config.aggressive_recomputation or not config.ban_recompute_not_in_allowlist
    )


def _can_be_compiled(call: Call, node: Node, is_inlined: bool) -> bool:
    kind = "cpu" if _job.current().device == _job.HOST else "cuda"
    tensors = [t for other in node.all_input_nodes for t in tensors_in(value_of(other))]
    # A copy of pinned host memory would not be pinned.
    is_on_backend = bool(tensors) and all(t.device.type == kind for t in tensors)
    return is_inlined and call.is_collective and is_on_backend and not _may_be_recomputed(node)


def _arguments(call: Call, node: Node, *kinds: str) -> list[Node]:
    slots = [slot for slot, _ in slots_of(call, *kinds)]
    found: list[Node] = []
    torch.fx.map_arg([value for slot, value in enumerate(node.args) if slot in slots], found.append)
    return found


def _symmetric_nodes(module: GraphModule, inputs: list[Any]) -> Iterator[Node]:
    """Those whose value is symmetric now, or must be for a call to succeed."""
    placeholders = module.graph.find_nodes(op="placeholder")
    yield from (node for node, real in zip(placeholders, inputs, strict=True) if is_symmetric(real))
    for node in module.graph.nodes:
        if node.op == "get_attr" and is_symmetric(attribute_of(module, node)):
            yield node
        for call, inner, _ in _calls_in(module, node):
            yield from _arguments(call, inner, SYMMETRIC, SYMMETRIC_WRITTEN)


def _overwritten(module: GraphModule) -> set[int]:
    """The storages that a backward pass could find changed by one of our calls.

    In place of a value, a compiler may save the tensors that the value was computed from.
    """
    values = [value_of(node) for node in module.graph.nodes]
    if not any(torch.is_tensor(value) and value.requires_grad for value in values):
        return set()
    read: set[int] = set()
    overwritten: set[int] = set()
    for node in filter(is_operation, module.graph.nodes):
        if not _call_of(node):
            read |= _storages(node.all_input_nodes)
        for call, inner, _ in _calls_in(module, node):
            overwritten |= read & _storages(_arguments(call, inner, *DESTINATIONS))
    return overwritten


def eager_nodes(module: GraphModule, inputs: list[Any]) -> set[Node]:
    """Those that the compiler must not have, for these real inputs."""

    def must_be_eager(node: Node, guarded: set[int]) -> bool:
        if node.op == "call_module":
            layer = attribute_of(module, node)
            if is_symmetric([*layer.parameters(), *layer.buffers()]):
                return True
        if not guarded.isdisjoint(_storages([node, *node.all_input_nodes])):
            return True
        return not all(_can_be_compiled(*found) for found in _calls_in(module, node))

    operations = list(filter(is_operation, module.graph.nodes))
    symmetric, overwritten = _storages(_symmetric_nodes(module, inputs)), _overwritten(module)
    # Within one segment, each write makes a new tensor of any but its inputs.
    given = _storages(node for node in module.graph.nodes if not is_operation(node))
    guarded = symmetric | overwritten & given
    if not any(must_be_eager(node, guarded) for node in operations):
        return set()
    guarded |= overwritten
    return {node for node in operations if must_be_eager(node, guarded)}


def is_operation(node: Node) -> bool:
    return bool(node.op.startswith("call_"))


def _sets_state(node: Node) -> bool:
    """As the two ends of a `no_grad` or `autocast` block do, which may be in different segments."""
    values = [value_of(other) for other in (node, *node.all_input_nodes)]
    is_symbolic = any(isinstance(value, torch.types.py_sym_types) for value in values)
    return not is_symbolic and not any(True for _ in tensors_in(values))


def can_be_input(node: Node) -> bool:
    """A backend takes tensors and sizes, unless they depend on data."""
    value = value_of(node)
    if node.op == "get_attr" and not isinstance(value, torch.Tensor):
        return True  # a subgraph or a constant, which the segment gets a copy of
    return isinstance(value, (torch.Tensor, torch.SymInt)) and not free_unbacked_symbols(value)


def steps_of(module: GraphModule, eager: set[Node]) -> list[Node | list[Node]]:
    """In program order. Each is an eager node, or a segment."""
    steps: list[Node | list[Node]] = []
    segment: dict[Node, None] = {}

    def end_segment() -> None:
        has_work = any(True for node in segment for _ in tensors_in(value_of(node)))
        has_call = any(True for node in segment for _ in _calls_in(module, node))
        steps.extend([list(segment)] if has_work or has_call else segment)
        segment.clear()

    for node in filter(is_operation, module.graph.nodes):
        outside = [other for other in node.all_input_nodes if other not in segment]
        if (
            node in eager
            or node.op == "call_module"
            or _sets_state(node)
            or not all(map(can_be_input, outside))
            or any(_call_of(other) for other in outside)  # it takes the number that we return
        ):
            end_segment()
            steps.append(node)
        else:
            segment[node] = None
    end_segment()
    return steps
