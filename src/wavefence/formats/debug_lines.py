"""What a compiler's output says of the C++, OpenCL or Python that it came from."""

import os
from typing import NamedTuple

from wavefence.ir.function import Function
from wavefence.ir.instruction import Site


class Frame(NamedTuple):
    file: str
    line: int
    column: int


def known_frames(frames: list[tuple[str, int, int]]) -> list[Frame]:
    """Without line 0, which a compiler gives to code that has no one line."""
    return [Frame(_shown_path(file), line, column) for file, line, column in frames if line > 0 and file]


def _shown_path(path: str) -> str:
    """Relative if it is in the working folder, as CI services need it."""
    return os.path.normpath(path).removeprefix(os.path.join(os.getcwd(), ""))


class DebugLines:
    """A format with debug information has a subclass, which reads none of it until it is asked."""

    def frames(self, site: Site, function: Function) -> list[Frame]:
        """The instruction's own line, then each call that it was inlined through."""
        return []

    def marks_inline_assembly(self) -> bool:
        """If not, `inline_statement` can only tell which instructions have one place in the source."""
        return False

    def inline_statement(self, site: Site, function: Function) -> object:
        """Equal for the instructions of one inline assembly statement. None outside of any."""
        return self.frames(site, function) or None

    def close(self) -> None:
        """End its process, if it has one."""
