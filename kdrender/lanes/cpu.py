"""The CPU that is being compiled for: this one, unless `NUMBA_CPU_NAME` says otherwise."""

from numba.core.registry import cpu_target

DESCRIPTION: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()  # system, model and features


def has_feature(name: str) -> bool:
    return f"+{name}" in DESCRIPTION[2].split(",")


# AVX2 has no registers for masks. Left with one bit a lane, LLVM packs and unpacks them around every `&`.
WORD_MASKS = has_feature("avx2") and not has_feature("avx512vl")
