"""From code in layout order to functions with linked blocks, for assembly and binaries alike.

A reader fills a `linear.Listing`, and `functions.read_functions` does the rest.
"""
