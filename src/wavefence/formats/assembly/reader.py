"""An assembly file as a `Program`. Our own reader goes first, and llvm-mc takes what it cannot read."""

import re
from collections.abc import Iterator
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError, LlvmError, NewerInstruction
from wavefence.formats.assembly.flat import FlatReader
from wavefence.formats.assembly.source import PREPROCESSED_SUFFIXES, Source, preprocessor_gaps, sources_of
from wavefence.formats.assembly.target_id import find_target, required_target
from wavefence.formats.debug_lines import DebugLines
from wavefence.formats.files import STANDARD_STREAM, display_name
from wavefence.formats.listing.functions import read_functions
from wavefence.formats.program import Edited, Program, ReadOptions
from wavefence.ir.edit import Edit
from wavefence.ir.function import NO_INSTRUCTION, Function, Gap
from wavefence.ir.instruction import Site
from wavefence.isa.target import Target

_DISASSEMBLY: Final = (
    r"(?m)(?:^|\r)(?:[0-9a-f]{8,16} )?<[^\r\n]+>:[ \t]*(?:\r|$)"  # a symbol, as llvm-objdump heads it
)


def _debug_lines(source: Source, target: Target) -> DebugLines:
    if ".loc" not in source.text and "#ASMSTART" not in source.text:
        return DebugLines()
    from wavefence.formats.assembly.loc import LocLines

    return LocLines(source, target)


class FlatProgram(Program):
    def __init__(self, source: Source, reader: FlatReader, options: ReadOptions) -> None:
        listing = reader.listing()
        super().__init__(source.name, listing.target.gpu)
        self.gaps += reader.gaps()
        self.note_target(listing.target)
        self._source = source
        self._listing = listing
        self._skipped = {gap.line: gap for gap in reader.skipped}
        self._options = options
        self._is_whole = reader.obstacle is None

    def evaluate(self, file: str, expressions: list[tuple[int, str]]) -> list[set[int | None]]:
        from wavefence.formats.assembly.evaluation import evaluate_flat

        if not self._is_whole:  # what was skipped may set any symbol
            return super().evaluate(file, expressions)
        return evaluate_flat(self._source, self._listing.target, self._options, expressions)

    def functions(self) -> Iterator[Function]:
        for function in read_functions(self._listing):
            for gap in function.gaps:
                self._skipped.pop(gap.line, None)
            yield function
        self.gaps += self._skipped.values()  # those that no function reaches
        self._skipped.clear()

    def debug_lines(self) -> DebugLines:
        return _debug_lines(self._source, self._listing.target)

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
        self.note_target(self._assembled.target)

    def functions(self) -> Iterator[Function]:
        return read_functions(self._assembled.listing())

    def evaluate(self, file: str, expressions: list[tuple[int, str]]) -> list[set[int | None]]:
        from wavefence.formats.assembly.evaluation import evaluate_expanded

        return evaluate_expanded(self._source, self._assembled.target, self._options, file, expressions)

    def text_at(self, site: Site) -> str:
        return self._assembled.text_at(site)

    def debug_lines(self) -> DebugLines:
        return _debug_lines(self._source, self._assembled.target)

    def edited(self, edits: list[Edit]) -> Edited:
        from wavefence.formats.assembly.placement import edit_expanded

        return edit_expanded(self._source, self._assembled, edits, self._options)


def _is_at_newer_instruction(error: InputError, source: Source, reader: FlatReader) -> bool:
    if "invalid instruction" not in error.message or error.file != source.name or not error.line:
        return False
    return reader.may_be_newer(source.statement(error.line).text)


def _read(source: Source, target: Target, options: ReadOptions, context: Context) -> Program:
    reader = FlatReader(source, target, options, context)
    try:
        reader.read()
    except InputError as error:
        try:  # the assembler may know a spelling, a directive or a symbol that we do not
            return ExpandedProgram(source, options, context)
        except (InputError, LlvmError):
            if not isinstance(error, NewerInstruction):
                raise error from None
        reader = FlatReader(source, target, options, context)
        reader.skips_newer = True
        reader.read()
    if source.headers and reader.obstacle is None:  # inside a descriptor, whose statements it does not run
        reader.obstacle = Gap("cannot follow #include", min(source.headers))
    obstacle = reader.obstacle
    if obstacle is None:
        return FlatProgram(source, reader, options)
    try:
        return ExpandedProgram(source, options, context)
    except LlvmError as error:
        obstacle.reason = f"{obstacle.reason}: {error}"
    except InputError as error:
        if not (target.is_newer or reader.skips_newer or _is_at_newer_instruction(error, source, reader)):
            raise
        obstacle.reason = f"{obstacle.reason}, since LLVM refuses {error}"
    reader.read(past_obstacles=True)
    return FlatProgram(source, reader, options)


def _read_source(source: Source, options: ReadOptions, context: Context) -> Program:
    if not any(statement.text for statement in source.statements()):
        if source.name == display_name(STANDARD_STREAM):  # whatever was to write to it has failed
            raise InputError("this file has no code in it", source.name)
        empty = Program(source.name, options.mcpu)  # only comments and labels, so it need not name a GPU
        empty.gaps.append(Gap(NO_INSTRUCTION))
        return empty
    # Includes are searched only if neither the file nor --mcpu names the GPU.
    target = find_target([source], options) or required_target(sources_of(source, options), options)
    try:
        return _read(source, target, options, context)
    except InputError as error:
        from wavefence.formats.assembly.missing_symbols import with_missing_symbols

        raise with_missing_symbols(error, source, options) from None


def _read_unpreprocessed(source: Source, gaps: list[Gap], options: ReadOptions, context: Context) -> Program:
    """`gaps` tell of the C preprocessor's lines, which are read as comments."""
    try:
        program = _read_source(source, options, context)
    except InputError as error:
        hint = f" (on line {gaps[0].line}, {gaps[0].reason})" if gaps else ""
        raise InputError(error.message + hint, error.file, error.line) from None
    program.gaps += gaps
    return program


def _read_preprocessed(source: Source, options: ReadOptions, context: Context) -> Program:
    """Where the preprocessor is missing or fails, what can be read without it is still checked."""
    from wavefence.formats.assembly.preprocessor import preprocessed

    try:
        expanded = preprocessed(source, options)
    except LlvmError as error:
        gaps = preprocessor_gaps(source, str(error)) or [Gap(f"-D is for the C preprocessor; {error}", 1)]
        return _read_unpreprocessed(source, gaps, options, context)
    except InputError as error:
        try:
            program = _read_source(source, options, context)
        except InputError:
            raise error from None
        program.gaps = [gap for gap in program.gaps if gap.reason != NO_INSTRUCTION]
        program.gaps.append(Gap(error.message, error.line, file=error.file))
        return program
    program = _read_source(expanded, options, context)
    program.why_read_only = "fix does not edit through the C preprocessor, but check shows each repair"
    return program


def read_assembly(content: bytes, name: str, options: ReadOptions, context: Context) -> Program:
    """Raises InputError. Where LLVM is needed and missing, the program has a gap that says so."""
    source = Source(content, name)
    if ">:" in source.text and re.search(_DISASSEMBLY, source.text):
        from wavefence.formats.assembly.objdump import as_assembly

        program = _read_source(as_assembly(source), options, context)
        program.why_read_only = "this is a listing of a binary, so fix that binary's source"
        return program
    gaps = preprocessor_gaps(source, "name the file .S, or check the output of that")
    if name.endswith(PREPROCESSED_SUFFIXES):
        names = [each.partition("=")[0].partition("(")[0] for each in options.macros]
        if gaps or any(each in source.text for each in names):
            return _read_preprocessed(source, options, context)
    elif options.macros and name.startswith("<"):  # a text or a stream has no suffix to tell by
        return _read_preprocessed(source, options, context)
    return _read_unpreprocessed(source, gaps, options, context)
