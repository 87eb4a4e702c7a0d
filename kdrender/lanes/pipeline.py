"""Numba's compiler, with what it should tell LLVM about every entry."""

from typing import Any

from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


class _Lower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        # This code is vectorised by hand. Unrolling its short loops only adds branches that mispredict.
        self.function.attributes.add("optsize")
        self.function.attributes.alignstack = 64  # or a spilled vector straddles two cache lines


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name, lowering_class = "kdrender_lowering", _Lower


class Compiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [(_Lowering if step is NativeLowering else step, title) for step, title in pipeline.passes]
        pipeline.finalize()
        return [pipeline]
