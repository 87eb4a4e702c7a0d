"""From the declarations in `lanes` to LLVM instructions."""
