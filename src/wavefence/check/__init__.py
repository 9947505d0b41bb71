"""Unmet needs into findings, each with its path and its repair."""
