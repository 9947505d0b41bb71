"""What registers hold: the domains over one table of integer semantics, and which paths are feasible."""
