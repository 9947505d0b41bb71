"""A source with macros, includes or raw words as a `Program`: its bytes, under its own lines."""

from collections.abc import Iterator

from wavefence.context import Context
from wavefence.formats.assembly.assembling import Assembled
from wavefence.formats.assembly.source import Source
from wavefence.formats.assembly.spelling import spell
from wavefence.formats.assembly.tracing import Emission
from wavefence.formats.listing.functions import read_functions
from wavefence.formats.program import Edited, Program, ReadOptions
from wavefence.ir.edit import Edit
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site


class ExpandedProgram(Program):
    def __init__(self, source: Source, options: ReadOptions, context: Context) -> None:
        self._source = source
        self._options = options
        self._assembled = Assembled(source, options, context)
        super().__init__(source.name, self._assembled.target.gpu)
        self.gaps += self._assembled.gaps

    def functions(self) -> Iterator[Function]:
        return read_functions(self._assembled.listing())

    def text_at(self, site: Site) -> str:
        """As it is written, unless only its expansion says what it is."""
        origin = site.origin
        written = origin.run.place.statement.text if isinstance(origin, Emission) else "."
        return (
            site.instruction.text if written.startswith(".") or "\\" in written else " ".join(written.split())
        )

    def spell(self, instruction: Instruction, function: Function) -> str:
        return spell(instruction, function.target)

    def edited(self, edits: list[Edit]) -> Edited:
        from wavefence.formats.assembly.placement import edit_expanded

        return edit_expanded(self._source, self._assembled, edits, self._options)
