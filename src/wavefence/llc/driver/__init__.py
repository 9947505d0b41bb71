"""llc's command line, and the hand-offs between llc and our passes."""
