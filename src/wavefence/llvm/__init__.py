"""Finding and running LLVM."""
