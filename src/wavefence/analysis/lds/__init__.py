"""Which writes to LDS are still in flight when their bytes are needed."""
