"""What each instruction puts on the counters, and what it must wait for."""
