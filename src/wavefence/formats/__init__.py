"""MIR, assembly and binaries into `code`, and edits back into the original text."""
