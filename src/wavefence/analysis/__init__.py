"""What each instruction needs, and why."""
