"""Questions about the lines of a document: what `explain` says, and what each wait retires."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Final, NamedTuple

from wavefence.api.directives import DirectiveReader
from wavefence.api.explaining import Explanation, Occurrence
from wavefence.api.session import current_session
from wavefence.checkers.waits.effects import wait_model
from wavefence.checkers.waits.findings import noun_for
from wavefence.checkers.waits.operations import Operation, OperationFlow
from wavefence.errors import WavefenceError
from wavefence.formats.load import open_unit
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.isa.registers import registers_in
from wavefence.lsp.problems import Line
from wavefence.lsp.snapshot import Snapshot, Sources
from wavefence.report.describing import place_of
from wavefence.report.terminal import counted

_MAX_REGISTERS: Final = 4  # in a hint's label
_MAX_LISTED: Final = 16  # in its tooltip

Layout = Callable[[Explanation], list[str]]


class Hint(NamedTuple):
    label: str
    tooltip: str


def _label(retired: list[Operation]) -> str:
    if not retired:
        return "retires nothing"
    # One instruction may count on several counters.
    by_site = {each.site: each for each in reversed(retired)}
    nouns = Counter(noun_for(each.event, each.site.instruction) for each in reversed(by_site.values()))
    units = 0
    for site in by_site:
        units |= site.instruction.writes
    names = [register.assembly_name() for register in registers_in(units)]
    names[_MAX_REGISTERS:] = ["..."] if len(names) > _MAX_REGISTERS else []
    kinds = ", ".join(counted(count, noun) for noun, count in nouns.items())
    return f"retires {kinds}" + (f": {', '.join(names)}" if names else "")


def _waits(function: Function) -> Iterator[tuple[Site, list[Operation]]]:
    """Each wait, with the operations that are in flight before it on some path, and after it on none."""
    sites = [site for block in function.blocks for site in block.sites]
    if not sites:
        return
    flow = OperationFlow(function)
    flow.solve()
    retired: dict[int, list[Operation]] = {}
    for span in flow.spans():
        if span.is_retired:
            retired.setdefault(span.last, []).append(span.operation)
    forms = wait_model(function).forms
    for index, site in enumerate(sites):
        if forms.counts_of(site.instruction) is None:
            continue
        # A wait for a hazard, or for what a caller left in flight, is not idle for retiring nothing.
        name = site.instruction.opcode.name
        if index in retired or (function.is_entry and name.startswith("S_WAIT") and "DEPCTR" not in name):
            yield site, retired.get(index, [])


class _Document:
    """A snapshot as code. Raises WavefenceError if it cannot be read."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.sources = Sources(snapshot)
        self._real_path = cache(self.sources.real_path)
        session = current_session()
        with self.sources.as_unit() as unit:
            self._program = open_unit(unit, snapshot.checker.options, session.start_unit(is_text=True))
            self.functions = list(self._program.functions())
            directives = DirectiveReader(unit, self._program, snapshot.checker.options.checks)
            for function in self.functions:
                directives.attach(function)
                session.count_work(function)

    def _lines(self, site: Site) -> list[Line]:
        """Its own line, and then those of the calls and includes that led to it."""
        own = site.origin.file if site.origin else self._program.name, site.line
        calls = site.origin.expanded_from if site.origin else []
        return [Line(self._real_path(file), number) for file, number in (own, *calls)]

    def occurrences(self, line: Line) -> list[Occurrence]:
        """As for `explain`, a macro's call stands for its first instruction."""
        written, called = [], []
        for function in self.functions:
            for block in function.blocks:
                for position, site in enumerate(block.sites):
                    if site.line == line.number and self._lines(site)[0] == line:
                        written.append(Occurrence(self._program, function, block, position))
                    elif site.origin and line in self._lines(site):
                        called.append(Occurrence(self._program, function, block, position))
        return written or called[:1]

    def _tooltip(self, retired: list[Operation], seen_from: str) -> str:
        sites = list(dict.fromkeys(each.site for each in retired))
        rows = []
        for site in sites[:_MAX_LISTED]:
            path = self._real_path(place_of(site, self._program).file)
            rows.append(
                f"{'line ' if path == seen_from else path + ':'}{site.line}: {self._program.text_at(site)}"
            )
        return "\n".join(rows + [f"and {len(sites) - _MAX_LISTED} more"] * (len(sites) > _MAX_LISTED))

    @cached_property
    def hints(self) -> dict[Line, Hint]:
        """A wait in a macro also has a hint at each call, for all the waits that the call expands to."""
        written: dict[Line, list[list[Operation]]] = {}
        called: dict[Line, list[Operation]] = {}
        for function in self.functions:
            for site, retired in _waits(function):
                own, *calls = self._lines(site)
                written.setdefault(own, []).append(retired)
                for call in calls[-1:]:
                    called.setdefault(call, []).extend(retired)
        hints = {line: Hint(_label(each), self._tooltip(each, line.path)) for line, each in called.items()}
        for line, uses in written.items():
            labels = list(dict.fromkeys(map(_label, uses)))
            if len(labels) == 1:
                hints[line] = Hint(
                    labels[0], self._tooltip([each for use in uses for each in use], line.path)
                )
            else:
                hints[line] = Hint(f"differs between its {len(uses)} uses", "\n".join(labels[:_MAX_LISTED]))
        return hints


_latest: dict[int, _Document | None] = {}  # one entry at most, by the snapshot's number


def forget() -> None:
    """Call this before other work, which may replace the context that the document was read in."""
    for document in _latest.values():
        for function in document.functions if document else []:
            function.release()
    _latest.clear()


def _document(snapshot: Snapshot) -> _Document | None:
    if snapshot.number not in _latest:
        forget()
        try:
            _latest[snapshot.number] = _Document(snapshot) if Sources(snapshot).is_amdgpu else None
        except WavefenceError:  # which is a diagnostic already
            _latest[snapshot.number] = None
    return _latest[snapshot.number]


def hints(snapshot: Snapshot, first: Line, last: Line) -> list[tuple[Line, Hint]]:
    document = _document(snapshot)
    return sorted(each for each in document.hints.items() if first <= each[0] <= last) if document else []


def explain(snapshot: Snapshot, line: Line, layout: Layout) -> str:
    """Empty if no instruction is on that line."""
    document = _document(snapshot)
    occurrences = document.occurrences(line) if document else []
    if document is None or not occurrences:
        return ""
    lines = layout(Explanation(*occurrences[0]))
    if len(occurrences) > 1:
        lines += [
            "",
            f"This is the first of {len(occurrences):,} uses; `wavefence explain --all` shows each.",
        ]
    return document.sources.restored("\n".join(lines))
