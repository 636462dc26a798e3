"""Finds symmetric memory among a graph's inputs, when it is compiled and at each call.

A guard of Dynamo's would not do for the calls: programs drop guards or save them, and Dynamo skips
those of a parameter whose `data` has been replaced.
"""

from __future__ import annotations

import copy
import functools
import importlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from .. import _core, _job

Runner = Callable[..., Any]
Backend = Callable[[GraphModule, list[Any]], Runner]


def tensors_in(value: Any) -> Iterator[torch.Tensor]:  # noqa: ANN401
    """Those that have memory of their own."""
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)
    elif is_traceable_wrapper_subclass(value):
        yield from tensors_in([getattr(value, name) for name in value.__tensor_flatten__()[0]])
    elif isinstance(value, torch.Tensor):
        if torch._C._functorch.is_functorch_wrapped_tensor(value):
            yield from tensors_in(torch._C._functorch.get_unwrapped(value))
        elif value.layout == torch.strided:
            yield value


def _has_address(tensor: torch.Tensor) -> bool:
    """A subclass with a dispatcher of its own, such as a fake tensor, may refuse to give one."""
    return not torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)


def _is_dense(value: object) -> bool:
    """Dynamo's guards keep that the same from call to call."""
    return [id(tensor) for tensor in tensors_in(value)] == [id(value)]


def _any_in_heap(plain: list[Any], others: object) -> bool:
    if (job := _job.running) is None:
        return False
    with torch._C.DisableTorchFunction():
        addresses = [tensor.data_ptr() for tensor in plain]
        if others:
            addresses += [t.data_ptr() for t in tensors_in(others) if _has_address(t)]
    return _core.any_in_heap(addresses, job.heap_distances, job.pe)


def is_symmetric(value: object) -> bool:
    """A view of a peer's copy counts too."""
    return _any_in_heap([], [value])


def attribute_of(module: GraphModule, node: Node) -> Any:  # noqa: ANN401
    return functools.reduce(getattr, node.target.split("."), module)


def _held_by(module: GraphModule) -> list[torch.Tensor]:
    """The tensors that a graph uses without taking them as inputs."""
    named = [attribute_of(module, node) for node in module.graph.nodes if node.op == "get_attr"]
    return [*tensors_in(named), *module.parameters(), *module.buffers()]


def compile_for_ordinary_memory(
    backend: Backend, module: GraphModule, inputs: list[Any], *, are_stand_ins: bool = False
) -> Runner:
    """A call that brings symmetric memory runs the graph uncompiled.

    With `are_stand_ins`, the inputs are fake tensors and those of the calls are real.
    """
    uncompiled = GraphModule(module, copy.deepcopy(module.graph))  # a backend edits its graph
    plain, nested, held = [], [], _held_by(module)
    for index, value in enumerate(inputs):
        if _is_dense(value) and (are_stand_ins or _has_address(value)):
            plain.append(index)
        elif isinstance(value, (list, tuple, torch.Tensor)):
            nested.append(index)
    compiled = backend(module, inputs)

    def run(*arguments: Any) -> Any:  # noqa: ANN401
        others = [*held, *(arguments[index] for index in nested)] if nested else held
        if not _any_in_heap([arguments[index] for index in plain], others):
            return compiled(*arguments)
        warnings.warn(
            "warpshmem: a graph that was compiled for an ordinary tensor got a symmetric one, so "
            "it runs uncompiled; pass the symmetric tensor in the first call",
            stacklevel=1,
        )
        return uncompiled(*arguments)

    return run


def compile_graph(
    call_backend: Callable[..., Runner],
    output: Any,  # noqa: ANN401
    module: GraphModule,
    inputs: list[Any],
) -> Runner:
    """In place of Dynamo's OutputGraph.call_user_compiler, which is `call_backend`."""
    backend = functools.partial(call_backend, output)
    if output.export:
        return backend(module, inputs)
    if is_symmetric([inputs, _held_by(module)]):
        importlib.import_module("warpshmem._compile.graph").take_over(output)
    if getattr(output.compiler_fn, "checks_for_symmetric_memory", False):
        return backend(module, inputs)
    return compile_for_ordinary_memory(backend, module, inputs)
