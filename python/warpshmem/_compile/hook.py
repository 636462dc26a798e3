"""Has Dynamo show us every graph, since peers write symmetric memory whatever a graph calls.

Any library can turn that memory into a tensor, so this begins with the first job. Dynamo takes
seconds to import, so it is left to the program to do that.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OUTPUT_GRAPH = "torch._dynamo.output_graph"


def _patch(module: Any) -> None:  # noqa: ANN401
    call_backend = module.OutputGraph.call_user_compiler

    @functools.wraps(call_backend)
    def call_user_compiler(output: object, graph: object, inputs: object) -> object:
        watching = importlib.import_module("warpshmem._compile.inputs")
        return watching.compile_graph(call_backend, output, graph, inputs)

    module.OutputGraph.call_user_compiler = call_user_compiler


class _PatchOnImport:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _OUTPUT_GRAPH:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == _OUTPUT_GRAPH:  # a loader may serve many modules
                _patch(module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


@functools.cache
def install() -> None:
    if _OUTPUT_GRAPH not in sys.modules:
        sys.meta_path.insert(0, _PatchOnImport())
        return
    _patch(sys.modules[_OUTPUT_GRAPH])
    # What has been compiled so far does not check its inputs.
    sys.modules["torch._dynamo"].reset_code_caches()
