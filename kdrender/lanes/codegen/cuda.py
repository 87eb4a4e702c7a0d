"""Compiles entries to PTX, with the NVPTX back end that llvmlite has.

The lane width is fixed when `lanes` is imported, so this is a program of its own, which `ptx_cache.py` runs. It takes
entries as MODULE:NAME, and prints their PTX as JSON, with the fingerprints of the sources that it read.
"""

import json
import pkgutil
import sys
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.registry import cpu_target

from kdrender.lanes.cache import fingerprint
from kdrender.lanes.codegen.primitive import I32, I64
from kdrender.lanes.compile import OPTIONS, Entry
from kdrender.lanes.threads import KERNEL_NAME

_TRIPLE, _CARD, _PTX_VERSION = "nvptx64-nvidia-cuda", "sm_70", "+ptx70"  # the oldest that `driver.py` accepts


class _Library(JITCodeLibrary):
    """Only gathers IR: nothing is optimised for the CPU, or compiled for it."""

    def _optimize_functions(self, module: Any) -> None: ...
    def _optimize_final_module(self) -> None: ...
    def _finalize_specific(self) -> None: ...

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Codegen(JITCPUCodegen):
    _library_class = _Library

    def _add_module(self, module: Any) -> None: ...
    def set_env(self, name: str, environment: Any) -> None: ...


def _kernel(entry: Entry[..., Any], compiled: Any) -> ir.Module:
    """Calls the entry, and drops its result. `arguments.py` describes the parameters."""
    module, context, callee = ir.Module(), compiled.target_context, compiled.fndesc
    kind = context.call_conv.get_function_type(callee.restype, callee.argtypes)
    result, error, *wanted = kind.args
    given = [word if isinstance(word, ir.DoubleType | ir.PointerType) else I64 for word in wanted]
    kernel = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64, I64, *given]), KERNEL_NAME)
    kernel.calling_convention = "ptx_kernel"
    builder, (_, pending, *words) = ir.IRBuilder(kernel.append_basic_block()), kernel.args
    values = [word if word.type == to else builder.trunc(word, to) for word, to in zip(words, wanted, strict=True)]
    outputs, count = [builder.alloca(result.pointee), builder.alloca(error.pointee)], builder.alloca(I64)

    place = len(context.get_arg_packer(callee.argtypes[: entry.count_position]).argument_types)
    builder.store(values[place], count)
    with builder.if_then(builder.icmp_unsigned("!=", pending, I64(0))):
        builder.store(builder.zext(builder.load(builder.inttoptr(pending, I32.as_pointer(1))), I64), count)
    values[place] = builder.load(count)

    builder.call(ir.Function(module, kind, callee.mangled_name), outputs + values)
    builder.ret_void()
    return module


def _module_of(entry: Entry[..., Any]) -> Any:
    dispatcher = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(entry.function)
    dispatcher.compile(entry.kinds)
    compiled = dispatcher.overloads[entry.kinds]
    module = llvm.parse_assembly(compiled.library.get_llvm_str())
    kernel = llvm.parse_assembly(str(_kernel(entry, compiled)))
    kernel.triple, kernel.data_layout = module.triple, module.data_layout
    module.link_in(kernel)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != KERNEL_NAME:
            symbol.linkage = "internal"
    return module


def _ptx_of(entry: Entry[..., Any]) -> str:
    module = _module_of(entry)
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=_CARD, features=_PTX_VERSION, opt=3)
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    if foreign := [f.name for f in module.functions if f.name != KERNEL_NAME and not f.name.startswith("llvm.")]:
        raise TypeError(f"{entry.name} calls {foreign}, which a GPU does not have")
    return str(machine.emit_assembly(module))


if __name__ == "__main__":
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    cpu_target.target_context._internal_codegen = _Codegen("ptx")
    entries = [pkgutil.resolve_name(name) for name in sys.argv[1:]]
    sources = [fingerprint(__spec__.name), *(entry.sources for entry in entries)]
    json.dump({"sources": sources, "ptx": list(map(_ptx_of, entries))}, sys.stdout)
