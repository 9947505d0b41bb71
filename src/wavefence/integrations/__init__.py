"""Checking from inside other tools: Triton, and CMake, whose files are in `cmake`."""
