"""Reads MIR, assembly and binaries into `ir`, and writes edits back into the original text."""
