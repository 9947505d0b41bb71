"""LLVM's Machine IR, read and printed as llc does."""
