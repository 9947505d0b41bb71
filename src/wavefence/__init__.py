"""Waits, clauses and hazards for AMD GPUs: insert them, check them and fix them.

`__all__` is the whole public API. Each name is imported when it is first used.
"""

import sys
from types import ModuleType
from typing import TYPE_CHECKING

from wavefence.lazy import load

__version__ = "0.1.0"
__all__ = [
    "Change",
    "FileReport",
    "Finding",
    "FixError",
    "FixResult",
    "InputError",
    "LlvmError",
    "Report",
    "UncheckedError",
    "UsageError",
    "WavefenceError",
    "check",
    "fix",
    "run_passes",
    "sweep",
]

if TYPE_CHECKING:
    from wavefence.api.library import check, fix, run_passes, sweep
    from wavefence.api.results import Change, FileReport, Finding, FixResult, Report
    from wavefence.errors import FixError, InputError, LlvmError, UncheckedError, UsageError, WavefenceError


class _Package(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'wavefence' has no attribute '{name}'")
        home = "errors" if name.endswith("Error") else "api.library" if name.islower() else "api.results"
        return load(home, name)

    def __setattr__(self, name: str, value: object) -> None:
        """Importing the internal package `check` must not hide the function of that name."""
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _Package
