"""Edits beyond one finding: keeping clauses and hints true, and tightening waits."""
