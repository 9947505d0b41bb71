"""What `check` and `fix` return. The attributes are the JSON report's keys."""

from typing import Final

from wavefence.checkers.finding import ERROR, WARNING
from wavefence.formats.files import wide_encoding

CLEAN: Final = 0
FAULTY: Final = 1
UNREADABLE: Final = 2
INCOMPLETE: Final = 3


class Record:
    """Equality and printing by attributes. Dataclasses would double the start-up time."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in vars(self).items())})"


class Place(Record):
    """A line of a source file, or an address in a binary."""

    def __init__(self, file: str, line: int | None, address: int | None = None) -> None:
        self.file = file
        self.line = line
        self.address = address


class Step(Place):
    """An instruction that helps to understand a finding."""

    def __init__(self, place: Place, text: str, remark: str) -> None:
        super().__init__(place.file, place.line, place.address)
        self.text = text
        self.remark = remark


class Finding(Place):
    """A broken rule, at the instruction where the fault bites."""

    def __init__(self, rule: str, severity: str, function: str, message: str, place: Place) -> None:
        self.rule = rule
        self.severity = severity  # "error", "warning" or "note"
        self.function = function
        self.message = message
        super().__init__(place.file, place.line, place.address)
        self.expanded_from: list[Place] = []  # macro calls and includes, innermost first
        self.producer: Place | None = None
        self.fix: str | None = None
        self.count = 1  # how many places it stands for
        self.steps: list[Step] = []  # the producer, what lies between, and last this instruction
        self.path: list[Place] = []  # the producer, the start of each block on the way, and this place


class Unchecked(Place):
    """Something that was not understood."""

    def __init__(self, reason: str, function: str | None, place: Place) -> None:
        self.reason = reason
        self.function = function
        super().__init__(place.file, place.line, place.address)


class FileReport(Record):
    """The result for one source file or code object."""

    def __init__(self, path: str, mcpu: str | None) -> None:
        self.path = path
        self.mcpu = mcpu
        self.instructions = 0
        self.unchecked: list[Unchecked] = []
        self.findings: list[Finding] = []
        self.error: str | None = None  # why it could not be read

    def exit_status(self, strict: bool = False) -> int:
        if self.error is not None:
            return UNREADABLE
        if any(is_fault(finding.severity, strict) for finding in self.findings):
            return FAULTY
        return INCOMPLETE if self.unchecked else CLEAN


class Skipped(Record):
    """A source in a folder that was not checked on its own."""

    def __init__(self, path: str, reason: str) -> None:
        self.path = path
        self.reason = reason


class Report(Record):
    """The results for a source: one entry in `files` for a text, and one for each code object."""

    def __init__(self, files: list[FileReport], skipped: list[Skipped] | None = None) -> None:
        self.files = files
        self.skipped = skipped or []

    @property
    def findings(self) -> list[Finding]:
        return [finding for file in self.files for finding in file.findings]

    @property
    def unchecked(self) -> list[Unchecked]:
        return [gap for file in self.files for gap in file.unchecked]

    @property
    def ok(self) -> bool:
        """Whether all of it was checked and has no error."""
        return self.exit_status() == CLEAN

    def exit_status(self, strict: bool = False) -> int:
        """What `wavefence check` exits with: 0 clean, 1 faults, 2 unreadable, 3 not fully checked."""
        return worst_status(*[file.exit_status(strict) for file in self.files])

    def __str__(self) -> str:
        from wavefence.report.text import as_text

        return as_text(self)


def worst_status(*statuses: int) -> int:
    return max(statuses, key=[CLEAN, INCOMPLETE, FAULTY, UNREADABLE].index, default=CLEAN)


def is_fault(severity: str, strict: bool) -> bool:
    return severity == ERROR or (strict and severity == WARNING)


class Change(Record):
    """One thing that `fix` did. The line is counted in the text that it was given."""

    def __init__(self, file: str, line: int, rule: str, description: str, reason: str) -> None:
        self.file = file
        self.line = line
        self.rule = rule
        self.description = description
        self.reason = reason


class FixResult(Record):
    """The repaired source, and what was done to it."""

    def __init__(self, content: bytes, changes: list[Change]) -> None:
        self.content = content  # in the encoding that it came in
        self.changes = changes

    @property
    def text(self) -> str:
        return self.content.decode(wide_encoding(self.content) or "utf-8", "surrogateescape")
