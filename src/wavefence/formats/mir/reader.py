"""Reading a MIR file: a YAML stream of an optional IR module and then one document a function."""

import re
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError, NewerInstruction
from wavefence.formats.mir.body import BlockHead, BodyReader
from wavefence.formats.mir.header import HeaderReader, Numbering, Renumbering
from wavefence.formats.mir.instructions import InstructionReader, LineReader
from wavefence.formats.mir.ir_module import IrFunction, IrModule
from wavefence.formats.mir.sync_scopes import SyncScopes
from wavefence.ir.function import Function, Gap
from wavefence.isa.target import HSA_TRIPLE, Target, get_target, gpu_of_triple, is_gpu_triple

# Only llc writes all of these.
_PRINTED_BY_LLC: Final = ("\nhasEHContTarget:", "\ntracksDebugUserValues:", "\nmachineFunctionInfo:")
# YAML needs no quotes for a name with spaces.
_NAME: Final = re.compile(r"""^name:[ \t]*('(?:[^']|'')*'|"[^"]*"|(?:[ \t]*[^\s#]\S*)*)""", re.MULTILINE)
_LONGEST_MESSAGE: Final = 200
_SPACE: Final = 32


class MirOptions:
    """The command line's options. As in llc, a function's own attributes override them."""

    def __init__(
        self, gpu: str = "", mattr: str = "", triple: str = "", llvm_version: int = 0, optimized: bool = True
    ) -> None:
        self.gpu = gpu
        self.mattr = mattr
        self.triple = triple
        self.llvm_version = llvm_version
        self.optimized = optimized
        self.skips_newer = False  # whether an instruction that our tables lack is a gap, or an error
        # For code that llc printed. Given the same readers, a later file parses only the lines that are new.
        self.line_readers: dict[Target, LineReader] | None = None


class MirFunction:
    """A function, with what only the printer needs."""

    def __init__(self, code: Function, heads: list[BlockHead], line: int) -> None:
        self.code = code
        self.heads = heads
        self.line = line


class MirFile:
    def __init__(self) -> None:
        self.ir_lines: list[str] = []
        self.functions: list[MirFunction] = []
        self.names_waits = False  # as LLVM 23 does


def read_mir(text: str, name: str, options: MirOptions, context: Context | None = None) -> MirFile:
    """`name` is what errors call the file."""
    try:
        return _FileReader(text, options, context or Context()).read()
    except InputError as error:
        message = error.message  # it may quote a line of any length
        if len(message) > _LONGEST_MESSAGE:
            message = message[:_LONGEST_MESSAGE] + "..."
        raise InputError(message, name, error.line) from None


def _is_blank_or_comment(line: str) -> bool:
    return not line or line.isspace() or ("#" in line and line.lstrip().startswith("#"))


def _is_indented(line: str) -> bool:
    return not line or ord(line[0]) == _SPACE


def _is_document_marker(line: str) -> bool:
    return not _is_indented(line) and line.startswith(("---", "..."))


def _outdent(lines: list[str], start: int, end: int) -> None:
    """Removes the indent of a whole document, which YAML allows."""
    while _is_blank_or_comment(lines[start]):
        start += 1
    indent = " " * (len(lines[start]) - len(lines[start].lstrip(" ")))
    if indent:
        lines[start:end] = [line.removeprefix(indent) for line in lines[start:end]]


class _FileReader:
    def __init__(self, text: str, options: MirOptions, context: Context) -> None:
        if "\n" not in text and "\r" in text:
            raise InputError("lines end in a bare carriage return: save the file with LF or CRLF", "", 1)
        text = text.removeprefix("\ufeff")
        text = text.replace("\r\n", "\n") if "\r" in text else text
        self._text = text
        self._lines: list[str] = []  # of the current document
        self._lines_before = 0
        self._last_line = (0, "")  # that is not blank or a comment, with its number
        self._options = options
        self._context = context
        self._file = MirFile()
        self._headers = HeaderReader()
        self._scopes = SyncScopes(text)
        self._module = IrModule([], self._scopes)
        self._printed_lines = {} if options.line_readers is None else options.line_readers
        self._printed_by_llc = False

    def read(self) -> MirFile:
        """Splits one document at a time into lines, which bounds the memory that they take."""
        start = 0
        while start <= len(self._text):
            end = self._text.find("\n---", start)
            end = len(self._text) if end < 0 else end
            self._lines_before += len(self._lines)
            self._lines = self._text[start:end].split("\n")
            self._note_last_line()
            self._read_lines()
            start = end + 1
        self._require_complete()
        return self._file

    def _note_last_line(self) -> None:
        for position in range(len(self._lines) - 1, -1, -1):
            if not _is_blank_or_comment(self._lines[position]):
                self._last_line = (self._lines_before + position + 1, self._lines[position])
                return

    def _read_lines(self) -> None:
        lines = self._lines
        start = 0
        while start < len(lines):
            line = lines[start]
            if _is_blank_or_comment(line) or line.startswith("..."):
                start += 1
                continue
            is_ir = line.startswith("---") and line[3:].lstrip().startswith("|")
            start += int(line.startswith("---"))
            end = start
            while end < len(lines) and not _is_document_marker(lines[end]):
                end += 1
            if is_ir:
                self._file.ir_lines = [line for line in lines[start:end] if not line.startswith("#")]
                self._scopes.ir_lines = self._file.ir_lines
                self._module = IrModule(self._file.ir_lines, self._scopes)
            elif not all(_is_blank_or_comment(lines[position]) for position in range(start, end)):
                self._read_function(start, end)
            start = end

    def _require_complete(self) -> None:
        last, last_text = self._last_line
        found = len(self._file.functions)
        if not found and not self._file.ir_lines:
            raise InputError("there is no MIR in this file")
        if self._printed_by_llc or not found:
            expected = len([ir for ir in self._module.functions.values() if ir.is_emitted])
            # Whole functions may be taken out by hand, so only the lack of all counts.
            if not last_text.startswith("...") or (expected and not found):
                raise InputError("the file is cut off", "", last)

    def _read_function(self, start: int, end: int) -> None:
        lines = self._lines
        _outdent(lines, start, end)
        body = start
        while body < end and not lines[body].startswith(("body:", "body :")):
            body += 1
        body_end = min(body + 1, end)
        while body_end < end and (_is_indented(lines[body_end]) or lines[body_end][0] in "\t#"):
            body_end += 1
        kept = [line for line in lines[start:body] + lines[body_end:end] if not _is_blank_or_comment(line)]
        header = "\n".join(kept) + "\n"
        if " :" in header:
            header = re.sub(r"(?m)^( *[\w-]+) +:", r"\1:", header)
        try:
            function, ir = self._new_function(header)
            if body == end or "|" not in lines[body]:
                raise InputError(f"{function.name} has no body: is the file cut off?")
        except InputError as error:
            raise error.at("", self._lines_before + min(start + 1, len(lines))) from None
        self._printed_by_llc = all(key in header for key in _PRINTED_BY_LLC)
        self._scopes.printed_by_llc = self._printed_by_llc
        if self._printed_by_llc and function.mir.setting("noVRegs") == "true":
            if function.target not in self._printed_lines:
                instructions = InstructionReader(Numbering(), True, self._no_ir(), function.target)
                self._printed_lines[function.target] = LineReader(instructions)
            line_reader = self._printed_lines[function.target]
        else:
            numbering = Renumbering(header, lines[body + 1 : body_end])
            function.mir.header = numbering.header(header)
            line_reader = LineReader(InstructionReader(numbering, False, ir, function.target))
        reader = BodyReader(function, line_reader)
        try:
            reader.read(lines[body + 1 : body_end], self._lines_before + body + 2)
        except NewerInstruction as error:
            if not self._options.skips_newer:
                raise
            function.gaps.append(Gap(error.message, error.line))
            function.blocks = []
        is_llvm23 = self._module.triple.startswith("amdgpu") or "framePointerPolicy" in function.mir.settings
        is_written_for_llvm23 = self._options.llvm_version == 23 and not self._printed_by_llc
        if line_reader.instructions.saw_named_wait or is_llvm23 or is_written_for_llvm23:
            self._file.names_waits = True
        self._file.functions.append(MirFunction(function, reader.heads, self._lines_before + start + 1))

    def _new_function(self, header: str) -> tuple[Function, IrFunction]:
        match = _NAME.search(header)
        if match is None:
            raise InputError("expected a machine function with a name: is this MIR?")
        name = match[1][1:-1].replace("''", "'") if match[1].startswith("'") else match[1].strip('"')
        ir = (self._module.functions.get(name) if name else self._next_unnamed()) or self._no_ir()
        ir.read_machine_metadata(header)
        attributes = ir.attributes()
        function = Function(name, self._target(attributes), self._context)
        function.mir = self._headers.read(header)
        function.mir.attributes = attributes
        function.is_entry = function.mir.setting("isEntryFunction") == "true"
        function.mir.optimized = self._options.optimized and "optnone" not in attributes
        function.mir.ir = ir
        function.mir.calling_convention = ir.calling_convention
        return function, ir

    def _no_ir(self) -> IrFunction:
        return IrFunction(self._module, "", ")", [])

    def _next_unnamed(self) -> IrFunction | None:
        """IR numbers the functions that have no name, and MIR lists them in the same order."""
        unnamed = [ir for name, ir in self._module.functions.items() if name.isdigit()]
        seen = len([each for each in self._file.functions if not each.code.name])
        return unnamed[seen] if seen < len(unnamed) else None

    def _target(self, attributes: dict[str, str]) -> Target:
        options = self._options
        triple = options.triple or self._module.triple or HSA_TRIPLE
        if not is_gpu_triple(triple):
            raise InputError(f"the triple '{triple}' is not an amdgcn one")
        gpu = attributes.get("target-cpu") or options.gpu or gpu_of_triple(triple)
        if not gpu:
            if not options.triple:
                raise InputError("no GPU is named: give one with --mcpu")
            gpu = "generic-hsa" if "amdhsa" in triple else "generic"
        mattr = ",".join([part for part in (attributes.get("target-features"), options.mattr) if part])
        target = get_target(gpu, mattr, triple, options.llvm_version)
        is_split = "amdgpu-tg-split" in attributes and target.has("tgsplit-support")
        return target.with_features("+tgsplit") if is_split else target
