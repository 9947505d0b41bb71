"""`wavefence --version`."""

import platform
from importlib.machinery import EXTENSION_SUFFIXES

from wavefence import __version__
from wavefence.ir import instruction
from wavefence.llvm.tools import describe_llvm


def version_text() -> str:
    is_compiled = instruction.__file__.endswith(tuple(EXTENSION_SUFFIXES))
    build = "compiled with mypyc" if is_compiled else "pure Python, not compiled"
    return f"wavefence {__version__} ({build}; Python {platform.python_version()})\n{describe_llvm()}"
