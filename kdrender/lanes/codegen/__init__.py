"""The compiler, which turns a kernel into object code or PTX. It runs in a process of its own, never in the user's.

`main.py` is the program. `frontend.py` has Numba translate an entry to LLVM's IR, by the passes of `pipeline.py`. Then
`cpu.py` or `cuda.py` adds a wrapper that receives the arguments, and emits the code.

The other files teach Numba our language. `types.py` has its types, `primitive.py` has the means to define a primitive,
and `operators.py` defines the operators. A file that shares its name with one in `lanes/` emits the instructions of the
primitives that are declared there.

Most functions here do not compute anything: they append instructions that will. So a *value* is one of LLVM's, and
what a docstring says is returned is the value that will hold that result. A *kind* is the type of a value, either
Numba's or LLVM's.
"""
