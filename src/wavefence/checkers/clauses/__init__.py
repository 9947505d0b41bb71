"""Hard clauses."""
