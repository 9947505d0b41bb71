"""Hardware facts as data: counters and events, hazards, clauses and the memory model."""
