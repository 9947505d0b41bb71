"""GPUs and their features, registers, and what each opcode reads, writes and is."""
