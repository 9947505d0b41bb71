"""The assembly syntax of one instruction. `parser` reads it and `spelling` writes it."""
