"""The results of checking and fixing, which refer to no code. Their attributes are the JSON report's keys."""

from typing import Final

from wavefence.checkers.finding import ERROR, WARNING, default_risk
from wavefence.checkers.wave_access import WaveAccess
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


class SourceLine(Record):
    """A line of the C++, OpenCL or Python that an instruction was compiled from."""

    def __init__(self, file: str, line: int, inlined_from: "list[SourceLine] | None" = None) -> None:
        self.file = file
        self.line = line
        self.inlined_from = inlined_from or []  # the calls that were inlined, innermost first


class Place(Record):
    """A line of a source file, or an address in a binary."""

    source: SourceLine | None = None  # a key in JSON only once it is set, as it is on every finding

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
        if place.source is not None:
            self.source = place.source


class RaceSide(Record, WaveAccess):
    """One wave's part in a race, and where that is."""

    def __init__(self, place: Place, access: WaveAccess) -> None:
        self.place = place
        vars(self).update(vars(access))


class Race(Record):
    """Two accesses that show a race."""

    def __init__(self, sides: list[RaceSide], byte: int, trip: int | None = None) -> None:
        self.sides = sides
        self.byte = byte  # an LDS address that both touch
        self.trip = trip  # of the loop in which they meet, if they are in one


class Finding(Place):
    """A broken rule, at the instruction that would go wrong."""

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
        self.risk = default_risk(rule, severity)  # "high", "medium" or "low"
        self.cycles: int | None = None  # a lower bound on the cycles from the producer to here
        self.group = rule  # an id that the findings of one pattern share, in any file and any run
        self.cause: Place | None = None  # of the first finding that one edit can repair along with this one
        self.source = place.source
        self.demangled = function  # its readable name
        self.race: Race | None = None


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


def identifying_texts(step_texts: list[str]) -> tuple[str, str]:
    """A finding's instruction and producer, by which baselines and SARIF know it after its line has moved."""
    producer = step_texts[0] if len(step_texts) > 1 else ""
    return " ".join(step_texts[-1].split()), " ".join(producer.split())
