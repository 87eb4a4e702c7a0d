"""The compiler, as a program. It reads a module's and a kernel's name from each line, and answers with a pickle.

The count of lanes is fixed when `lanes` is imported, so one process serves one target.
"""

import gc
import pickle
import sys
import traceback
from importlib import import_module

if __name__ == "__main__":
    gc.disable()  # it would take a tenth of the time, and find little

from kdrender.lanes.cache import fingerprint
from kdrender.lanes.codegen import cpu, cuda
from kdrender.lanes.entries import KERNELS
from kdrender.lanes.target import ON_GPU

if __name__ == "__main__":
    for home, name in map(str.split, sys.stdin):
        code, trouble = b"", ""
        try:
            import_module(home)
            code = (cuda if ON_GPU else cpu).code_of(KERNELS[name])
        except Exception:
            trouble = traceback.format_exc()
        pickle.dump(((fingerprint(__spec__.name), fingerprint(home)), code, trouble), sys.stdout.buffer)
        sys.stdout.buffer.flush()
