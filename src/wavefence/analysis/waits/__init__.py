"""What is in flight on each counter."""
