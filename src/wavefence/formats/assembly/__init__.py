"""Assembly text: single instructions, flat files, sources with macros, and edits to them."""
