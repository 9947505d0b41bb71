"""The language server. `server` speaks the protocol, and a worker process does the analysis."""
