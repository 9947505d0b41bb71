"""What programs call: checking, fixing, and their results."""
