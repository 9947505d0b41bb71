"""Waits, clauses and hazards for AMD GPUs: insert them, check them and fix them.

`__all__` is the whole public API. Each name is imported when it is first used.
"""

from typing import TYPE_CHECKING

from wavefence.lazy import load

__version__ = "0.1.0"
__all__ = [
    "Change",
    "FaultError",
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
    "check_triton",
    "fix",
    "run_passes",
    "sweep",
]

if TYPE_CHECKING:
    from wavefence.api.library import Report, check, fix, run_passes, sweep
    from wavefence.errors import (
        FaultError,
        FixError,
        InputError,
        LlvmError,
        UncheckedError,
        UsageError,
        WavefenceError,
    )
    from wavefence.integrations.triton_hook import check_triton
    from wavefence.results import Change, FileReport, Finding, FixResult


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'wavefence' has no attribute '{name}'")
    if name == "check_triton":
        return load("integrations.triton_hook", name)
    if name.islower() or name == "Report":
        return load("api.library", name)
    return load("errors" if name.endswith("Error") else "results", name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
