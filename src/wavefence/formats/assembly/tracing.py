"""The line table of a shadow copy, read as a record of which statement made each byte, and in which calls."""

from bisect import bisect_right
from typing import Final

from wavefence.formats.assembly import shadow
from wavefence.formats.assembly.line_table import Row
from wavefence.formats.assembly.shadow import Place
from wavefence.formats.listing.linear import SourceOrigin
from wavefence.ir.instruction import NO_ADDRESS, Site

_MNEMONICS: Final = ("s_", "v_", "ds_", "buffer_", "tbuffer_", "flat_", "global_", "scratch_", "image_")


class Run:
    """One execution of a statement. A macro's statements run once for each call."""

    def __init__(self, place: Place, caller: "Run | None") -> None:
        self.place = place
        self.caller = caller  # the macro call, repeat or `.include` that it runs in
        self.first_label: dict[str, int] = {}  # by section: the offset of the first label inside it

    def chain(self) -> "list[Run]":
        """This, then its callers."""
        runs = [self]
        while runs[-1].caller is not None:
            runs.append(runs[-1].caller)
        return runs


class Emission(SourceOrigin):
    """The origin of the one instruction at some offset in a section."""

    def __init__(self, run: Run, section: str, offset: int, calls: list[tuple[str, int]]) -> None:
        super().__init__(run.place.source.name, calls, run.place.is_directive)
        self.is_shared = run.caller is not None or run.place.is_directive
        self.run = run
        self.section = section
        self.offset = offset


class Trace:
    def __init__(self, rows: list[Row], places: dict[int, Place]) -> None:
        self._offsets: dict[str, list[int]] = {}
        self._runs: dict[str, list[Run]] = {}
        self._calls: dict[Run | None, list[tuple[str, int]]] = {None: []}
        latest: dict[str, Run] = {}
        caller: Run | None = None
        for row in sorted(rows, key=lambda row: 2 * row.discriminator + int(row.line > shadow.LEAVE)):
            if row.line == shadow.ENTER:
                caller = latest.get(row.section, caller)
            elif row.line == shadow.LEAVE:
                caller = caller.caller if caller else None
            elif row.line == shadow.LABEL:
                for each in caller.chain() if caller else []:
                    each.first_label.setdefault(row.section, row.address)
            elif row.line in places:
                run = latest[row.section] = Run(places[row.line], caller)
                self._offsets.setdefault(row.section, []).append(row.address)
                self._runs.setdefault(row.section, []).append(run)

    def run_at(self, section: str, offset: int) -> Run | None:
        index = bisect_right(self._offsets.get(section, []), offset) - 1
        return self._runs[section][index] if index >= 0 else None

    def first_instruction(self, section: str, macros: set[str]) -> Place | None:
        for run in self._runs.get(section, []):
            word = run.place.statement.split()[0]
            if word.lower().startswith(_MNEMONICS) and word not in macros:
                return run.place
        return None

    def run_before(self, section: str, offset: int) -> Run | None:
        """The last one that made more than padding before this offset."""
        run = self.run_at(section, offset - 1)
        while run is not None and run.place.is_alignment:
            offsets = self._offsets[section]
            offset = offsets[bisect_right(offsets, offset - 1) - 1]
            run = self.run_at(section, offset - 1)
        return run

    def locate(self, site: Site, section: str) -> None:
        run = self.run_at(section, site.address)
        if run is not None:
            site.line = run.place.statement.line
            site.origin = Emission(run, section, site.address, self._calls_of(run.caller))
        site.address = NO_ADDRESS

    def _calls_of(self, caller: Run | None) -> list[tuple[str, int]]:
        calls = self._calls.get(caller)
        if calls is None:
            chain = caller.chain() if caller else []
            calls = self._calls[caller] = [
                (run.place.source.name, run.place.statement.line) for run in chain if not run.place.is_repeat
            ]
        return calls
