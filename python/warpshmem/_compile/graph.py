"""Stands between Dynamo and the backend, for a graph with our calls or symmetric inputs.

The backend compiles each segment that partition.py finds, and the rest runs eagerly.
"""

from __future__ import annotations

import operator
import warnings
from typing import Any
from unittest import mock

import torch
import torch.utils.checkpoint
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo import symbolic_convert
from torch._dynamo.output_graph import OutputGraph
from torch._dynamo.utils import to_fake_tensor
from torch._guards import TracingContext, tracing
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import PropagateUnbackedSymInts

from .._errors import Error
from . import partition
from .inputs import Backend, Runner, attribute_of, compile_for_ordinary_memory
from .partition import can_be_input, value_of


def take_over_compilation() -> None:
    """Of the graph that Dynamo is tracing now."""
    tracer = getattr(symbolic_convert.tls, "current_tx", None)
    if tracer is None or tracer.output.export or torch.compiler.is_exporting():
        raise Error(
            "only torch.compile can trace a warpshmem call; keep it out of torch.export and "
            "make_fx, and out of a torch.cond or nested_compile_region that needs a gradient"
        )
    take_over(tracer.output)


def take_over(output: OutputGraph) -> None:
    if not isinstance(output.compiler_fn, _Compiler):
        output.compiler_fn = _Compiler(output.compiler_fn)


class _Compiler:
    checks_for_symmetric_memory = True

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.__name__ = getattr(backend, "__name__", "warpshmem")

    def __call__(self, module: GraphModule, inputs: list[Any]) -> Runner:
        eager = partition.eager_nodes(module, inputs)
        if not eager:
            return compile_for_ordinary_memory(self._backend, module, inputs)
        if not all(map(_can_be_split, module.graph.nodes)):
            warnings.warn(
                "warpshmem: this graph uses symmetric memory together with several streams or "
                "torch.func, so it runs uncompiled",
                stacklevel=1,
            )
            forward: Runner = module.forward
            return forward
        with torch.set_grad_enabled(torch.is_grad_enabled()):  # which the graph may leave changed
            return _Stitcher(self._backend, module, inputs).run(eager)


def _can_be_split(node: Node) -> bool:
    """Streams and transforms apply to a stretch of the graph, which a segment would not know."""
    value = value_of(node)
    is_wrapped = torch.is_tensor(value) and torch._C._functorch.is_functorch_wrapped_tensor(value)
    return not is_wrapped and node.meta.get("custom", {}).get("stream") is None


def _checkpointed(body: GraphModule, *arguments: Any, **options: Any) -> Any:  # noqa: ANN401
    """Dynamo's own op for a checkpointed region only marks it for a compiler, and saves all."""
    known = ("use_reentrant", "preserve_rng_state", "determinism_check", "debug", "early_stop")
    options = {name: value for name, value in options.items() if name in known}
    if (context := body.meta.get("_checkpoint_context_fn")) is not None:
        options["context_fn"] = context
    return torch.utils.checkpoint.checkpoint(body, *arguments, **options)


class _Stitcher:
    """Goes through the graph with fake tensors, to learn the inputs and modes of each segment."""

    def __init__(self, backend: Backend, module: GraphModule, inputs: list[Any]) -> None:
        self._backend, self._module = backend, module
        self._mode = TracingContext.get().fake_mode
        self._fakes = PropagateUnbackedSymInts(module, garbage_collect_values=False)
        self._graph = Graph()
        self._copies: dict[Node, Node] = {}
        given = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        self._sizes = [
            n for n, v in given.items() if isinstance(v, torch.SymInt) and can_be_input(n)
        ]
        given |= {n: attribute_of(module, n) for n in module.graph.nodes if n.op == "get_attr"}
        for node, value in given.items():
            self._copy(node)
            self._fakes.env[node] = torch.utils._pytree.tree_map_only(
                torch.Tensor, self._fake, value
            )

    def run(self, eager: set[Node]) -> Runner:
        for step in partition.steps_of(self._module, eager):
            if isinstance(step, list):
                self._add_segment(step)
            else:
                self._copy(step)
            for node in step if isinstance(step, list) else [step]:
                self._propagate(node)
        self._copy(self._module.graph.output_node())
        forward: Runner = GraphModule(self._module, self._graph).forward
        return forward

    def _fake(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor in TracingContext.get().tensor_to_context:
            return to_fake_tensor(tensor, self._mode)
        return self._mode.from_tensor(tensor, static_shapes=True)

    def _copy(self, node: Node) -> None:
        self._copies[node] = self._graph.node_copy(node, self._copies.__getitem__)
        if node.target is torch.ops.higher_order.tag_activation_checkpoint:
            self._copies[node].target = _checkpointed

    def _propagate(self, node: Node) -> None:
        with (
            self._mode,
            self._mode.shape_env.ignore_fresh_unbacked_symbols(),
            mock.patch.object(self._mode, "allow_non_fake_inputs", True),
            enable_python_dispatcher(),
        ):
            self._fakes.env[node] = self._fakes.run_node(node)

    def _add_segment(self, nodes: list[Node]) -> None:
        members = set(nodes)
        results = [node for node in nodes if not members.issuperset(node.users)]
        segment, inputs = self._extract(nodes, results)
        # A context holds what AOTAutograd knows of one graph, until its backward is compiled.
        with tracing(TracingContext(self._mode)):
            fakes = [self._fakes.env[node] for node in inputs]
            compiled = compile_for_ordinary_memory(
                self._backend, segment, fakes, are_stand_ins=True
            )
        outputs = self._graph.call_function(compiled, tuple(self._copies[node] for node in inputs))
        for index, node in enumerate(results):
            self._copies[node] = self._graph.call_function(operator.getitem, (outputs, index))

    def _extract(self, nodes: list[Node], results: list[Node]) -> tuple[GraphModule, list[Node]]:
        """The segment as a graph of its own, and the nodes that give its inputs."""
        members, graph = set(nodes), Graph()
        used = [other for node in nodes for other in node.all_input_nodes if other not in members]
        copies: dict[Node, Node] = {}
        inputs: dict[int, Node] = {}  # by their values, since an op in place returns its argument
        # Every shape is a function of the graph's sizes.
        for node in dict.fromkeys(self._sizes + used):
            value = self._fakes.env[node]
            if node.op == "get_attr" and not isinstance(value, torch.Tensor):
                continue
            if (first := inputs.setdefault(id(value), node)) is node:
                copies[node] = graph.placeholder(node.name)
                copies[node].meta = {"example_value": value}
                # It tells CUDA graphs which inputs keep their addresses.
                copies[node].meta["tensor_dict"] = node.meta.get("tensor_dict", {})
                copies[node]._dynamo_source = None
            copies[node] = copies[first]
        for node in [*dict.fromkeys(other for other in used if other not in copies), *nodes]:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(tuple(copies[node] for node in results))
        segment = GraphModule(self._module, graph)
        segment.meta["dynamo_compile_id"] = self._module.meta.get("dynamo_compile_id")
        segment._param_name_to_source = {}
        return segment, list(inputs.values())
