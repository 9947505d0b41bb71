"""An assembly file as a `Program`. LLVM is asked only for what needs an assembler."""

from collections.abc import Iterator

from wavefence.context import Context
from wavefence.errors import FixError, InputError, LlvmError
from wavefence.formats.assembly.flat import FlatReader
from wavefence.formats.assembly.source import Source, preprocessor_gaps, sources_of
from wavefence.formats.assembly.target_id import find_target, required_target
from wavefence.formats.files import STANDARD_STREAM, display_name
from wavefence.formats.listing.functions import read_functions
from wavefence.formats.program import Edited, Program, ReadOptions
from wavefence.ir.edit import Edit
from wavefence.ir.function import NO_INSTRUCTION, Function, Gap
from wavefence.ir.instruction import Instruction, Site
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

    def text_at(self, site: Site) -> str:
        return " ".join(site.instruction.text.split())

    def spell(self, instruction: Instruction, function: Function) -> str:
        from wavefence.formats.assembly.spelling import spell

        return spell(instruction, function.target)

    def edited(self, edits: list[Edit]) -> Edited:
        from wavefence.formats.assembly.flat_editing import edit_flat

        return edit_flat(self._source, self._listing, edits, self._options)


class EmptyProgram(Program):
    """A file of blank lines, comments and labels, which need not name a GPU."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        super().__init__(name, options.mcpu)
        self.gaps.append(Gap(NO_INSTRUCTION))

    def functions(self) -> Iterator[Function]:
        return iter([])

    def text_at(self, site: Site) -> str:
        return site.instruction.text

    def spell(self, instruction: Instruction, function: Function) -> str:
        return instruction.text

    def edited(self, edits: list[Edit]) -> Edited:
        raise FixError(f"{self.name}: {NO_INSTRUCTION}")


def _expanded(source: Source, options: ReadOptions, context: Context) -> Program:
    from wavefence.formats.assembly.expanded import ExpandedProgram

    return ExpandedProgram(source, options, context)


def _read(source: Source, target: Target, options: ReadOptions, context: Context) -> Program:
    reader = FlatReader(source, target, options, context)
    try:
        reader.read()
    except InputError as error:
        try:  # the assembler may know a spelling, a directive or a symbol that we do not
            return _expanded(source, options, context)
        except (InputError, LlvmError):
            raise error from None
    obstacle = reader.obstacle
    if obstacle is None:
        return FlatProgram(source, reader, options)
    try:
        return _expanded(source, options, context)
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
        return EmptyProgram(name, options)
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
