"""The hazards of each family of GPUs."""
