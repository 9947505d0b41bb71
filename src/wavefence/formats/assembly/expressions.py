# SHIM
from wavefence.formats.expressions import END, Scanner, Symbols, is_name, is_real, read_integer, symbol_names

__all__ = ["END", "Scanner", "Symbols", "is_name", "is_real", "read_integer", "symbol_names"]
