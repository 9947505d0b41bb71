"""Memory counters: what is in flight, and the waits that are missing."""
