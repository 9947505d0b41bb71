"""The stand-in for llc, with all that exists only to equal it."""
