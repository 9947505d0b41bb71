"""Assembly files, flat or with macros, and edits to them. `reader` is the way in."""
