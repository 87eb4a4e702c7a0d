"""What is being compiled for: this CPU, unless `NUMBA_CPU_NAME` names another, or a GPU."""

import os
import sys
from functools import cache

GPU_OPTION = "kdrender-ptx"  # the compiler's -X option, which no other process inherits
ON_GPU = GPU_OPTION in sys._xoptions
KERNEL_NAME = "run"  # of the one function in a module of PTX


@cache
def cpu_model() -> tuple[str, str, str]:
    """The system, the CPU's name and its features, as Numba would choose them."""
    import llvmlite.binding as llvm

    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name.lower() == "generic" else None)
    if features is None:
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM knows only the name on some systems
            features = ""
    return llvm.get_process_triple(), name, features


def has_feature(name: str) -> bool:
    return name == "fma" if ON_GPU else f"+{name}" in cpu_model()[2].split(",")
