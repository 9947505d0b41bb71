"""Saying that a file's own GPU counted, and not the one that was asked for."""

import sys

from wavefence.isa.target import get_target
from wavefence.report.terminal import counted, printable


class Overruled:
    """One warning for each pair of GPUs, however many files there are."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], list[str]] = {}

    def add(self, name: str, used: str | None, asked: str) -> None:
        if used and asked and used not in (asked, get_target(asked).gpu):
            self._files.setdefault((used, asked), []).append(name)

    def warn(self) -> None:
        for (used, asked), (first, *others) in self._files.items():
            message = f"{first}: warning: it is for {used}, which overrules mcpu={asked}"
            more = f" (likewise {counted(len(others), 'more file')})" if others else ""
            print(printable(message + more), file=sys.stderr)


def warn_if_overruled(name: str, used: str | None, asked: str) -> None:
    overruled = Overruled()
    overruled.add(name, used, asked)
    overruled.warn()
