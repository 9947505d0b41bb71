"""Waits, clauses and hazards for AMD GPUs: insert them, check them and fix them."""
