"""Checks each kernel as Triton compiles it, through Triton's compilation listener."""

import threading
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any, Self, Unpack

from wavefence.api.library import Report, ReportOptions, check_part, prepare
from wavefence.errors import FaultError, UsageError
from wavefence.results import CLEAN, is_fault


class TritonCheck:
    """The installed listener. `report` has the kernels so far, and leaving a `with` block uninstalls it."""

    def __init__(self, knobs: Any, strict: bool, warn_only: bool, options: ReportOptions) -> None:
        self.report = Report([])
        self._knobs = knobs
        self._strict = strict
        self._warn_only = warn_only
        self._options = options
        self._reports: dict[str, Report] = {}  # by file, since Triton also announces each hit in its cache
        self._lock = threading.Lock()  # Triton may compile on several threads
        self._is_on = True
        self._previous = knobs.listener
        knobs.listener = self

    def __call__(self, *, metadata_group: dict[str, str], **event: Any) -> None:
        if self._previous is not None:
            self._previous(metadata_group=metadata_group, **event)
        by_suffix = {Path(name).suffix: path for name, path in metadata_group.items()}
        if not self._is_on or ".hsaco" not in by_suffix:  # another vendor's kernel
            return
        # Assembly needs no LLVM. But an override may replace the binary alone, and that is what runs.
        path = by_suffix[".hsaco" if self._knobs.override or ".amdgcn" not in by_suffix else ".amdgcn"]
        with self._lock:
            if path not in self._reports or self._knobs.always_compile:
                self._reports[path], _ = check_part(Path(path), **self._options)
                self.report.files = [file for each in self._reports.values() for file in each.files]
            report = self._reports[path]
        if report.exit_status(self._strict) != CLEAN and not self._warn_only:
            raise FaultError(f"the kernel {Path(path).stem} did not pass its check:\n{report}", report)
        if report.unchecked or any(is_fault(each.severity, strict=True) for each in report.findings):
            warnings.warn(f"wavefence: in the kernel {Path(path).stem}:\n{report}", RuntimeWarning, 3)

    def stop(self) -> None:
        """Check no more kernels. A listener that was installed on top of this one stays."""
        self._is_on = False
        if self._knobs.listener is self:
            self._knobs.listener = self._previous

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def check_triton(
    *, strict: bool = False, warn_only: bool = False, **options: Unpack[ReportOptions]
) -> TritonCheck:
    """From now on, check each AMD kernel that Triton compiles or takes from its cache.

    One that has an error, or is not fully checked, raises FaultError before it can run. With `warn_only` it
    gives a RuntimeWarning, as warnings do without `strict`.
    """
    prepare(**options)  # so that a wrong option is reported here, and not inside Triton
    try:
        knobs = import_module("triton.knobs").compilation
    except ImportError as error:
        raise UsageError(f"check_triton needs Triton 3.4 or newer: {error}") from None
    return TritonCheck(knobs, strict, warn_only, options)
