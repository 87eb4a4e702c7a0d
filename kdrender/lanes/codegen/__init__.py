"""The compiler: from entries to LLVM's instructions, through Numba. It runs as a program of its own, `main.py`."""
