"""The interface of report writers, which get one unit at a time and then the totals, and the JSON writer."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Final, TextIO

from wavefence.checkers.finding import ERROR, NOTE, WARNING
from wavefence.report.terminal import counted
from wavefence.results import FileReport, Place, Skipped

if TYPE_CHECKING:
    from wavefence.report.drawing import Drawing

JSON_VERSION: Final = 1


class Checked:
    """The result for one source file or code object, as a writer gets it."""

    def __init__(self, path: str, report: FileReport) -> None:
        self.path = path  # of the file; the report's also names the code object in it
        self.report = report
        self.drawings: list[Drawing] = []
        self.in_baseline = 0  # findings left out because the baseline lists them
        self.matched: list[str] = []  # the patterns of `assume` that fit one of its kernels


def position(place: Place) -> str:
    return f"{place.address:#x}" if place.address is not None else str(place.line or "")


def location(place: Place) -> str:
    return f"{place.file}:{position(place)}" if position(place) else place.file


class Totals:
    """The attributes are the keys of the JSON report's `summary`."""

    def __init__(self) -> None:
        self.files = 0
        self.instructions = 0
        self.findings = {ERROR: 0, WARNING: 0, NOTE: 0}
        self.in_baseline = 0
        self.not_fully_checked = 0
        self.unreadable = 0
        self.skipped = 0

    def add(self, report: FileReport) -> None:
        self.files += 1
        self.instructions += report.instructions
        for finding in report.findings:
            self.findings[finding.severity] += 1
        if report.error is not None:
            self.unreadable += 1
        elif report.unchecked:
            self.not_fully_checked += 1

    def __str__(self) -> str:
        if self.unreadable == self.files > 0:
            return f"nothing was checked: {counted(self.files, 'file')} could not be read"
        found = ", ".join(counted(count, severity) for severity, count in self.findings.items() if count)
        size = (
            f"{counted(self.files - self.unreadable, 'file')} ({counted(self.instructions, 'instruction')})"
        )
        remarks = {
            "not fully checked": self.not_fully_checked,
            "more could not be read": self.unreadable,
            "known from the baseline": self.in_baseline,
            "skipped": self.skipped,
        }
        ending = "".join(f"; {count:,} {remark}" for remark, count in remarks.items() if count)
        return f"{found or 'nothing found'} in {size}{ending}"


class Writer(ABC):
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def skip(self, skipped: list[Skipped]) -> None:  # noqa: B027
        """Called once, before `finish`. Most formats give only the count, which is in the totals."""

    @abstractmethod
    def add(self, checked: Checked) -> None: ...

    @abstractmethod
    def finish(self, totals: Totals) -> None: ...


def _as_json(item: object) -> str:
    import json

    return json.dumps(item, default=vars)


class JsonList:
    """The items of a JSON array, written as they come, one on each line."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._separator = "\n"

    def append(self, item: object) -> None:
        self._stream.write(self._separator + _as_json(item))
        self._separator = ",\n"


class JsonWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._files = JsonList(stream)
        stream.write(f'{{"version": {JSON_VERSION}, "files": [')

    def add(self, checked: Checked) -> None:
        self._files.append(checked.report)

    def skip(self, skipped: list[Skipped]) -> None:
        self.stream.write('\n], "skipped": [')
        entries = JsonList(self.stream)
        for each in skipped:
            entries.append(each)

    def finish(self, totals: Totals) -> None:
        self.stream.write(f'\n], "summary": {_as_json(totals)}}}\n')
