"""Code objects, offload bundles and the libraries that hold them. `reader` is the way in."""
