"""What is being compiled for: this CPU, unless `NUMBA_CPU_NAME` names another, or a GPU in the process of `ptx.py`."""

import sys

from numba.core.registry import cpu_target

GPU_OPTION = "kdrender-ptx"  # an interpreter's -X option, which no other process inherits
ON_GPU = GPU_OPTION in sys._xoptions
DESCRIPTION: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()  # system, model and features


def has_feature(name: str) -> bool:
    return name == "fma" if ON_GPU else f"+{name}" in DESCRIPTION[2].split(",")


# AVX2 has no registers for masks. Left with one bit a lane, LLVM packs and unpacks them around every `&`.
WORD_MASKS = has_feature("avx2") and not has_feature("avx512vl")
