"""The contents of LDS."""
