"""A kernel's code against its descriptor and metadata."""
