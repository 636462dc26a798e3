"""Makes warpshmem's calls custom ops, so that `torch.compile` traces them with no graph break.

Dynamo traces `torch.ops.warpshmem.NAME` in place of `warpshmem.NAME`. Outside of it, the calls stay
as they are. _compile/ then keeps symmetric memory away from the compiler. What it leaves there
are collectives and messages on ordinary tensors. Each of those becomes an op that returns new
tensors, because PyTorch keeps an op and its order only if that mutates nothing.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._dynamo import eval_frame
from torch._library.effects import EffectType
from torch._subclasses.functional_tensor import FunctionalTensorMode, PythonFunctionalizeAPI

from .._compile import calls
from .._compile.calls import CALLS, DESTINATIONS, ON_ROOT, RECEIVES, UPDATED, Call
from .._errors import Error

_library = torch.library.Library("warpshmem", "FRAGMENT")
# Without this tag, a tracer runs an op at once if it knows the values of all its tensors.
_TAGS = (torch.Tag.nondeterministic_seeded,)


def _scalar_for(call: Call, arguments: Sequence[Any], value: float) -> torch.Tensor:
    dtype = torch.bool if call.function.__name__ == "test" else arguments[0].dtype
    return torch.full((), value, dtype=dtype, device="cpu")


def _run(call: Call, *arguments: Any) -> Any:  # noqa: ANN401
    result = calls.run(call, arguments)
    return _scalar_for(call, arguments, result) if call.returns else None


def _trace(call: Call, *arguments: Any) -> Any:  # noqa: ANN401
    importlib.import_module("warpshmem._compile.graph").take_over_compilation()  # it imports Dynamo
    return _scalar_for(call, arguments, 0) if call.returns else None


def _refuse_to_functionalize(name: str, *_: object) -> None:
    raise Error(
        f"warpshmem.{name} is in code that PyTorch traces again by itself, where it would act on "
        "a copy; move it out of allow_in_graph, nested_compile_region or torch.cond"
    )


class _Collective:
    """A collective or message as an op that mutates nothing."""

    def __init__(self, name: str, call: Call) -> None:
        self._call = call
        self._written = calls.slots_of(call, *DESTINATIONS)
        self._root = call.names.index("root") if "root" in call.names else 0  # as its slot is
        name = f"_{name}_functional"
        parameters = calls.parameters_of(call, mutates=False)
        _library.define(f"{name}({parameters}) -> Tensor[]", tags=_TAGS)
        _library.impl(name, self._run, "CompositeExplicitAutograd")
        _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
        torch.library.register_fake(f"warpshmem::{name}", self._fake, lib=_library)
        _library._register_effectful_op(f"warpshmem::{name}", EffectType.ORDERED)
        self._op = getattr(torch.ops.warpshmem, name).default

    def _destinations(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        found = [arguments[slot] for slot, _ in self._written if arguments[slot] is not None]
        return found[0] if found and isinstance(found[0], list) else found

    def _results(self, tensors: list[torch.Tensor], arguments: Sequence[Any]) -> list[torch.Tensor]:
        """Inductor needs at least one."""
        return tensors or [_tensors_in(arguments)[0].new_empty(0)]

    def _fake(self, *arguments: Any) -> list[torch.Tensor]:  # noqa: ANN401
        return self._results(
            [t.new_empty(t.shape) for t in self._destinations(arguments)], arguments
        )

    def _run(self, *arguments: Any) -> list[torch.Tensor]:  # noqa: ANN401
        own = [_contiguous(argument) for argument in arguments]  # the compiler chooses strides
        for slot, kind in self._written:
            if (old := own[slot]) is None:
                continue
            if kind == RECEIVES:
                own[slot] = [torch.empty_like(tensor) for tensor in old]
            elif kind == UPDATED or (kind == ON_ROOT and own[self._root] is not None):
                own[slot] = old.clone()
            else:
                own[slot] = torch.empty_like(old)
        calls.run(self._call, own)
        return self._results(self._destinations(own), own)

    def functionalize(
        self,
        mode: FunctionalTensorMode,
        _op: object,
        _types: object,
        arguments: Sequence[Any],
        _: object,
    ) -> None:
        destinations = self._destinations(arguments)
        if not all(tensor.is_contiguous() for tensor in destinations):
            raise ValueError("dest is not contiguous in row-major order")
        with mode:
            results = self._op(*arguments)
        api = PythonFunctionalizeAPI(mode)
        for old, new in zip(destinations, api.unwrap_tensors(results), strict=False):
            api.replace(old, new)
            api.mark_mutation_hidden_from_autograd(old)
            api.commit_update(old)
            api.sync(old)


def _tensors_in(arguments: Sequence[Any]) -> list[torch.Tensor]:
    return [leaf for leaf in torch.utils._pytree.tree_leaves(arguments) if torch.is_tensor(leaf)]


def _contiguous(argument: Any) -> Any:  # noqa: ANN401
    if isinstance(argument, list):
        return [_contiguous(each) for each in argument]
    return argument.contiguous() if isinstance(argument, torch.Tensor) else argument


def _stand_in(call: Call, op: Callable[..., Any]) -> Callable[..., Any]:
    """What Dynamo traces in place of the call."""
    names, kinds, defaults = call.names, call.kinds, call.defaults
    positional, returns, title = call.positional, call.returns, call.function.__name__
    has_stream, eager = title != "test", torch._disable_dynamo(call.function)

    def traced(*arguments: Any, **keywords: Any) -> Any:  # noqa: ANN401
        given = {**defaults, **dict(zip(names, arguments, strict=False)), **keywords}
        obstacle, flat = "", []
        if has_stream and given.pop("stream", None) is not None:
            obstacle = "takes no stream=, since the graph runs on the current stream"
        elif (
            len(arguments) > positional
            or sorted(given) != sorted(names)
            or [name for name in names[: len(arguments)] if name in keywords]
        ):
            obstacle = f"takes the arguments {', '.join(names)}"
        else:
            for name, kind in zip(names, kinds, strict=True):
                if (parts := calls.encoded(kind, given[name])) is None:
                    obstacle = (
                        f"cannot take this {name}: it takes tensors and Python's numbers, so view "
                        "an Array with torch.from_dlpack outside the compiled function"
                    )
                flat += parts or []
        if obstacle:
            torch._dynamo.graph_break(f"In a compiled graph, warpshmem.{title} {obstacle}")
            return eager(*arguments, **keywords)
        result = op(*flat)
        return result.item() if returns else None

    return traced


def _register(name: str, call: Call) -> None:
    qualified, parameters = f"warpshmem::{name}", calls.parameters_of(call, mutates=True)
    _library.define(f"{name}({parameters}) -> {'Tensor' if call.returns else '()'}", tags=_TAGS)
    _library.impl(name, functools.partial(_run, call), "CompositeExplicitAutograd")
    # Autograd does not see these calls. The other two would pass a copy of a lazy view.
    for key in ("Autograd", "Conjugate", "Negative"):
        _library.impl(name, torch.library.fallthrough_kernel, key)
    torch.library.register_fake(qualified, functools.partial(_trace, call), lib=_library)
    rule: Callable[..., None] = functools.partial(_refuse_to_functionalize, name)
    if call.is_collective:
        rule = _Collective(name, call).functionalize
    torch.library.register_torch_dispatch(qualified, FunctionalTensorMode, rule, lib=_library)
    op = torch.fx.node.has_side_effect(getattr(torch.ops.warpshmem, name).default)

    # Unlike torch.compiler.substitute_in_graph, these two do not import Dynamo.
    call.function._torchdynamo_inline = _stand_in(call, op)  # type: ignore[attr-defined]
    skip = eval_frame._FrameAction.SKIP  # after a graph break, the call runs as it is
    eval_frame.set_code_exec_strategy(
        call.function.__code__, eval_frame._FrameExecStrategy(skip, skip)
    )


for _name, _call in CALLS.items():
    _register(_name, _call)
