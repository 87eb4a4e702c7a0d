"""The kernels for a CPU with no features of its own must also compile for AArch64."""

import os

import llvmlite.binding as llvm
import pytest

TRIPLE = "aarch64-unknown-linux-gnu"


@pytest.mark.skipif(os.environ.get("NUMBA_CPU_NAME") != "generic", reason="`make test` runs it for a generic CPU")
def test_every_kernel_compiles_for_aarch64():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine, listings = llvm.Target.from_triple(TRIPLE).create_target_machine(features="+neon", opt=1), []
    for entry in compiling.cpu_entries():
        text = str(entry.loaded().library._get_module_for_linking())
        assert "llvm.x86" not in text
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = TRIPLE, str(machine.target_data)
        listings.append(machine.emit_assembly(module))
    assert sum(".4s" in listing for listing in listings) > 30  # vectors of four floats
