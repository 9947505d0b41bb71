"""LLVM's late passes, on MIR."""
