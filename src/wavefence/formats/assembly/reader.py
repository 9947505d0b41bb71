"""An assembly file as a `Program`. Our own reader goes first, and llvm-mc takes what it cannot read."""

from collections.abc import Iterator

from wavefence.context import Context
from wavefence.errors import InputError, LlvmError
from wavefence.formats.assembly.flat import FlatReader
from wavefence.formats.assembly.source import Source, preprocessor_gaps, sources_of
from wavefence.formats.assembly.target_id import find_target, required_target
from wavefence.formats.files import STANDARD_STREAM, display_name
from wavefence.formats.listing.functions import read_functions
from wavefence.formats.program import Edited, Program, ReadOptions
from wavefence.ir.edit import Edit
from wavefence.ir.function import NO_INSTRUCTION, Function, Gap
from wavefence.ir.instruction import Site
from wavefence.isa.target import Target


class FlatProgram(Program):
    def __init__(self, source: Source, reader: FlatReader, options: ReadOptions) -> None:
        listing = reader.listing()
        super().__init__(source.name, listing.target.gpu)
        self.gaps += reader.gaps()
        self._source = source
        self._listing = listing
        self._options = options

    def functions(self) -> Iterator[Function]:
        return read_functions(self._listing)

    def edited(self, edits: list[Edit]) -> Edited:
        from wavefence.formats.assembly.flat_editing import edit_flat

        return edit_flat(self._source, self._listing, edits, self._options)


class ExpandedProgram(Program):
    """A source with macros, includes or raw words. llvm-mc assembles it, and it is read as a binary."""

    def __init__(self, source: Source, options: ReadOptions, context: Context) -> None:
        from wavefence.formats.assembly.assembled import Assembled

        self._source = source
        self._options = options
        self._assembled = Assembled(source, options, context)
        super().__init__(source.name, self._assembled.target.gpu)
        self.gaps += self._assembled.gaps

    def functions(self) -> Iterator[Function]:
        return read_functions(self._assembled.listing())

    def text_at(self, site: Site) -> str:
        return self._assembled.text_at(site)

    def edited(self, edits: list[Edit]) -> Edited:
        from wavefence.formats.assembly.placement import edit_expanded

        return edit_expanded(self._source, self._assembled, edits, self._options)


def _read(source: Source, target: Target, options: ReadOptions, context: Context) -> Program:
    reader = FlatReader(source, target, options, context)
    try:
        reader.read()
    except InputError as error:
        try:  # the assembler may know a spelling, a directive or a symbol that we do not
            return ExpandedProgram(source, options, context)
        except (InputError, LlvmError):
            raise error from None
    obstacle = reader.obstacle
    if obstacle is None:
        return FlatProgram(source, reader, options)
    try:
        return ExpandedProgram(source, options, context)
    except LlvmError as error:
        obstacle.reason = f"{obstacle.reason}: {error}"
    reader.read(past_obstacles=True)
    return FlatProgram(source, reader, options)


def read_assembly(content: bytes, name: str, options: ReadOptions, context: Context) -> Program:
    """Raises InputError. Where LLVM is needed and missing, the program has a gap that says so."""
    source = Source(content, name)
    if not any(statement.text for statement in source.statements()):
        if name == display_name(STANDARD_STREAM):  # whatever was to write to it has failed
            raise InputError("this file has no code in it", name)
        empty = Program(name, options.mcpu)  # only comments and labels, so it need not name a GPU
        empty.gaps.append(Gap(NO_INSTRUCTION))
        return empty
    gaps = preprocessor_gaps(source)
    try:
        # Includes are searched only if neither the file nor --mcpu names the GPU.
        target = find_target([source], options) or required_target(sources_of(source, options), options)
        program = _read(source, target, options, context)
    except InputError as error:
        hint = f" (on line {gaps[0].line}, {gaps[0].reason})" if gaps else ""
        raise InputError(error.message + hint, error.file, error.line) from None
    program.gaps += gaps
    return program
