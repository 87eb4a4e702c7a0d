"""The part of Numba's pipeline that kernels need. Numba's own work in Python is most of the wait for a first picture.

Kernels have no closures, `with` blocks, comprehensions or expressions of whole arrays, so the passes that look for
those are left out. The types of calls are remembered, since a few operators are typed thousands of times.
"""

from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager
from numba.core.types.functions import BaseFunction

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,  # makes a constant index static, which a tuple of mixed types needs
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class KernelCompiler(CompilerBase):
    """Numba's compiler of one function, with only those passes."""

    def define_pipelines(self) -> list[Any]:
        passes = PassManager("kernel")
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]


_find_call_type = BaseFunction.get_call_type
_call_types: dict[tuple[Any, ...], Any] = {}


def _remembered_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    """Return the signature of a call, which Numba would find anew by trying each of the function's definitions."""
    call = (function, tuple(arguments), tuple(dict(keywords).items()))
    if call not in _call_types:
        _call_types[call] = _find_call_type(function, context, arguments, keywords)
    return _call_types[call]


BaseFunction.get_call_type = _remembered_call_type  # type: ignore[method-assign, assignment]
