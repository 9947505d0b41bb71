"""Code objects, offload bundles and libraries. `containers` finds code objects and `reader` reads one."""
