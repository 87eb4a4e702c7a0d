"""The compiler's front end, in which Numba translates a kernel to LLVM's IR. Both back ends start from here.

Numba would optimise every function that it meets and make machine code of it, though ours are only ever linked into a
kernel. Here it just collects their IR, and the whole kernel is optimised once. That replaces a private part of Numba,
which is one reason why the compiler has a process of its own.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.registry import cpu_target
from numba.extending import register_jitable

# Importing these defines the primitives and the operators.
from kdrender.lanes.codegen import functions, memory, operators, queue, rows, table, threads  # noqa: F401
from kdrender.lanes.codegen.pipeline import KernelCompiler
from kdrender.lanes.codegen.types import numba_type
from kdrender.lanes.entries import INLINED, OUTLINED, AppendingStage, Stage
from kdrender.lanes.geometry import active_lanes
from kdrender.lanes.kernel import Kernel
from kdrender.lanes.target import ON_GPU
from kdrender.lanes.threads import each, new_count

# A callee inherits these from whichever caller compiles it first, so every function states them all.
# `_nrt` turns off reference counts on arrays, and with them allocation: Python allocates, kernels compute.
_INHERITED = {"error_model": "numpy", "fastmath": False, "_nrt": False, "forceinline": True}
_OPTIONS = _INHERITED | {"no_cfunc_wrapper": True, "pipeline_class": KernelCompiler}


def tune_as_vector_code(function: ir.Function) -> None:
    """Set the attributes that suit a function which has been vectorised by hand."""
    function.attributes.add("optsize")  # unrolling its short loops would only make more branches to mispredict
    function.attributes.alignstack = 64  # otherwise a spilled vector may straddle two cache lines


def _keep_as_calls(module: ir.Module) -> None:
    """Stop LLVM from inlining the functions that a module defines."""
    for function in module.functions:
        if not function.is_declaration:
            function.attributes.discard("alwaysinline")
            function.attributes.add("noinline")
            tune_as_vector_code(function)


class _Library(JITCodeLibrary):
    """A stand-in for Numba's library of one function's code, which keeps the IR and compiles nothing."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.modules: list[Any] = []

    def add_ir_module(self, module: ir.Module) -> None:
        if self.name in OUTLINED:
            _keep_as_calls(module)
        super().add_ir_module(module)

    def add_llvm_module(self, module: Any) -> None:
        self.modules.append(module)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self.finalize()
        return 0  # there is no machine code, and nothing will call it

    def reached(self) -> dict["_Library", None]:
        """Return this library and those of all the functions that it calls, as a set that keeps its order."""
        found: dict[_Library, None] = {self: None}
        for callee in self._linking_libraries:
            found |= callee.reached()
        return found


class _Codegen(JITCPUCodegen):
    """A stand-in for Numba's code generator, which gives each function a `_Library`."""

    _library_class = _Library

    def set_env(self, name: str, environment: Any) -> None:
        """Do nothing, since Numba would store the environment in machine code that does not exist."""


cpu_target.target_context._internal_codegen = _Codegen("kdrender")


def _looped(stage: Stage[..., Any]) -> Callable[..., Any]:
    """Return the loop that calls a stage's body for each vector of a queue."""
    body = stage.function

    def loop(count: int, arguments: tuple[Any, ...]) -> None:
        for at in each(count):
            body(at, active_lanes(at, count), *arguments)

    def queueing_loop(count: int, arguments: tuple[Any, ...]) -> int:
        queued = new_count()
        for at in each(count):
            body(at, active_lanes(at, count), queued, *arguments)
        return queued[0]

    def appending_loop(count: int, arguments: tuple[Any, ...]) -> int:
        queued = new_count()
        if not ON_GPU:  # where the kernel is given the earlier one's counter
            queued[0] = arguments[-1]
        for at in each(count):
            body(at, active_lanes(at, count), queued, *arguments[:-1])
        return queued[0]

    if isinstance(stage, AppendingStage):
        return appending_loop
    return queueing_loop if stage.result is int else loop


def parameter_types(kernel: Kernel) -> list[Any]:
    """Return the Numba types of the arguments that Python passes to a kernel."""
    return [numba_type(annotation, kernel.static) for annotation in kernel.parameters.values()]


def lowered(kernel: Kernel) -> Any:
    """Have Numba translate a kernel, and return its `CompileResult`.

    For a stage this is the loop, which takes two arguments: the count, and a tuple of all the others.
    """
    while INLINED:  # these have been imported since the last kernel was compiled
        register_jitable(**_OPTIONS)(INLINED.pop())
    function = kernel.entry.function
    kinds = tuple(parameter_types(kernel))
    if isinstance(kernel.entry, Stage):
        function = _looped(kernel.entry)
        kinds = (kinds[0], types.BaseTuple.from_types(kinds[1:]))
    dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    dispatcher.compile(kinds)
    return dispatcher.overloads[kinds]


def optimised(compiled: Any, wrapper: ir.Function, machine: Any, vectorise: bool) -> Any:
    """Link a wrapper with the compiled function that it calls, and return the module, optimised for `machine`.

    Only the wrapper stays visible. `vectorise` lets LLVM vectorise and unroll loops.
    """
    module = llvm.parse_assembly(str(wrapper.module))
    for library in compiled.library.reached():
        for part in library.modules:
            module.link_in(part, preserve=True)
    # Once all else is internal, LLVM may drop it after inlining.
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != wrapper.name:
            symbol.linkage = "internal"
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)

    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = vectorise
    tuning.loop_unrolling = vectorise
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module
