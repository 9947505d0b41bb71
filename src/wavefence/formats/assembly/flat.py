"""Reads flat assembly without LLVM: instructions, labels and symbols, but no macros or raw words."""

import re
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError, NewerInstruction
from wavefence.formats import descriptor
from wavefence.formats.assembly import directives
from wavefence.formats.assembly.listing_builder import ListingBuilder
from wavefence.formats.assembly.source import Source, Statement, before_comment
from wavefence.formats.expressions import END, Scanner, Symbols, is_name, symbol_names
from wavefence.formats.listing.linear import Listing
from wavefence.formats.program import ReadOptions
from wavefence.formats.syntax.parser import InstructionParser
from wavefence.ir.function import NO_INSTRUCTION, Gap
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.kernel import DeclaredAt
from wavefence.ir.operand import BLOCK, SYMBOL, Operand
from wavefence.isa import newer, syntax
from wavefence.isa.target import Target

# The words that compilers pad code with.
_PADDING: Final = {0xBF80_0000: "s_nop 0", 0xBF9F_0000: "s_code_end"}
_MAX_PADDING: Final = 1024
_UCODE_VERSIONS: Final = {
    "GFX7": 0, "GFX10": 4, "GFX11": 6, "GFX12": 9, "W64_BIT": 0x2000, "W32_BIT": 0x4000, "MDP_BIT": 0x8000,
}  # fmt: skip
_ENCODING_SUFFIX: Final = r"(_e32|_e64|_e64_dpp|_dpp|_sdwa)$"
_LOCAL_LABEL: Final = r"(?a)(?<![\w.$@])(\d+)([bf])(?![\w.])"


def predefined_symbols(target: Target, options: ReadOptions) -> Symbols:
    symbols = Symbols()
    for at, part in enumerate(("major", "minor", "stepping")):
        symbols.set_value(f".amdgcn.gfx_generation_{part if at else 'number'}", list(target.version)[at])
        symbols.set_value(f".option.machine_version_{part}", list(target.version)[at])
    for name, value in _UCODE_VERSIONS.items():
        symbols.set_value("UC_VERSION_" + name, value)
    for name, value in options.symbols:
        symbols.set_value(name, value)
    return symbols


class FlatReader:
    """Reads up to the first statement that needs an assembler, which `obstacle` then describes.

    Where there is no assembler, `read(past_obstacles=True)` skips such statements. It puts a stop in place of
    each, so that no path is checked across code that was not read.
    """

    def __init__(self, source: Source, target: Target, options: ReadOptions, context: Context) -> None:
        self.obstacle: Gap | None = None
        self.skips_newer = False  # whether an instruction that our tables lack is a gap, or an error
        self.skipped: list[Gap] = []  # one for each such instruction
        self._source = source
        self._context = context
        self._is_from_later_llvm = '.amdgcn_target "amdgpu' in source.text
        self._symbols = predefined_symbols(target, options)
        self._parser = InstructionParser(target, context, self._symbols)
        self._builder = ListingBuilder(target, self._parser.wave_sizes)
        self._section = self._builder.section
        self._next = 1  # the line to read
        self._labels: dict[str, int] = {}
        self._last_label = ""
        self._declared = set(directives.LOADER_SYMBOLS)
        self._local_labels: dict[str, int] = {}  # how often each number has been a label
        self._padding = 0  # the number of sites that are only padding
        self._macros: set[str] = set()
        self._unknown_symbols: set[str] = set()  # symbols that a skipped block may set

    def read(self, past_obstacles: bool = False) -> None:
        lines, known = self._source.lines, self._parser.known
        while self._next <= len(lines) and (past_obstacles or self.obstacle is None):
            number = self._next
            self._next += 1
            code = before_comment(lines[number - 1])
            instruction = known.get(code) or self._bare_instruction(code)
            if instruction is not None:
                self._section.sites.append(Site(instruction, number))
            elif code and not (code.startswith("/*") and code.find("*/") == len(code) - 2 > 1):
                self._read_statement_at(number)

    def _bare_instruction(self, code: str) -> Instruction | None:
        """The fast path for a line that holds one instruction and nothing else. None for any other."""
        if self._macros or not self._parser.knows_mnemonic(code.partition(" ")[0]) or "/" in code:
            return None
        try:
            return self._parser.parse(code)
        except InputError:
            return None

    def _read_statement_at(self, number: int) -> None:
        statement = self._source.statement(number)
        self._next = statement.last + 1
        self._source.refuse_open_string(statement)
        try:
            self._read_statement(statement)
        except InputError as error:
            if self.obstacle is not None:
                self._section.add_stop(None)  # it may use a macro or a symbol that was left out
            elif self.skips_newer and isinstance(error, NewerInstruction):
                self.skipped.append(Gap(error.message, statement.line))
                self._section.add_stop(self.skipped[-1])
            else:
                raise error.at(self._source.name, statement.line) from None
        self._parser.drop_stale()

    def gaps(self) -> list[Gap]:
        """The gaps of the whole file. Call this after `read`."""
        gaps = self._builder.metadata.gaps
        if self.obstacle is not None:
            return [self.obstacle] + gaps
        sites = sum([len(section.sites) for section in self._builder.sections.values()])
        return gaps if sites > self._padding or self.skipped else gaps + [Gap(NO_INSTRUCTION)]

    def listing(self) -> Listing:
        for instruction in self._parser.symbolic:
            self._check_symbols(instruction)
        return self._builder.listing(self._context)

    def _read_statement(self, statement: Statement) -> None:
        for label in statement.labels:
            self._add_label(directives.unquoted(label), statement.first)
        text = statement.text
        if not text:
            return
        if not text.startswith(".") and "=" not in text and not self._macros:
            self._add_instruction(statement)
            return
        word, arguments = statement.split()
        if word in self._macros:
            self._section.add_stop(None)
        elif word.startswith("."):
            self._read_directive(directives.canonical(word), arguments, statement.line)
        else:
            self._add_instruction(statement)

    def _add_label(self, name: str, line: int) -> None:
        if name.isdigit():
            self._local_labels[name] = self._local_labels.get(name, 0) + 1
            name = f".L{name}${self._local_labels[name]}"
        if not name or name in self._labels:
            raise InputError(
                f"the label '{name}' is already on line {self._labels[name]}" if name else "empty label"
            )
        self._labels[name] = line
        self._last_label = name
        marker = self._section.add_marker()
        marker.label, marker.line = name, line

    def _local_label(self, found: re.Match[str]) -> str:
        return f".L{found[1]}${self._local_labels.get(found[1], 0) + int(found[2] == 'f')}"

    def _add_instruction(self, statement: Statement) -> None:
        text = statement.text
        try:
            instruction = self._parser.parse(text)
        except InputError:  # `1b` and `1f` are no numbers, but may be the nearest label `1:`
            try:
                instruction = self._parser.parse(re.sub(_LOCAL_LABEL, self._local_label, text))
            except InputError as error:
                if self.may_be_newer(text):
                    raise NewerInstruction(error.message) from None
                raise
            instruction.text = text
        self._section.sites.append(Site(instruction, statement.line))

    def may_be_newer(self, text: str) -> bool:
        """Whether a later assembler may take this statement, which we cannot parse."""
        names = [half.split()[0].lower() for half in text.split("::") if half.strip()]
        vocabulary = self._context.get(newer.Vocabulary)
        if not names or not all(vocabulary.is_well_formed(each) for each in names):
            return False
        target = self._parser.target
        if target.is_newer or self._is_from_later_llvm:
            return True
        is_known = all(syntax.is_mnemonic(re.sub(_ENCODING_SUFFIX, "", each)) for each in names)
        return not is_known and all(vocabulary.is_familiar(each) for each in names)

    def _note_obstacle(self, what: str, line: int) -> None:
        if self.obstacle is None:
            self.obstacle = Gap(f"cannot follow {what}", line)
        self._section.add_stop(None)

    def _read_directive(self, name: str, arguments: str, line: int) -> None:
        if name in directives.ASSIGNMENTS:
            self._assign(arguments, line)
        elif name in directives.SECTION_CHANGES:
            self._section = self._builder.change_section(name, arguments)
            if name == ".text" and arguments.strip() not in ("", "0"):
                self._note_obstacle("a subsection", line)
        elif name in directives.DATA:
            is_among_code = self._section.is_code or len(self._section.sites) > 0
            if is_among_code and not self._add_padding(name, arguments, line):
                self._note_obstacle(f"{name} among code", line)
        elif name in directives.ALIGNMENTS:
            self._align(name, arguments, line)
        elif name in directives.SETTINGS_BLOCKS:
            self._read_settings(name, arguments)
        elif name in directives.EXPANDING_BLOCKS or name in directives.EXPANDING:
            self._skip_expansion(name, arguments, line)
        elif name in (".error", ".err", ".abort"):
            raise InputError(f"{name} {arguments}".strip())
        elif name == ".size":
            self._builder.sized[directives.first_name(arguments)] = line
        elif name == ".end":
            self._next = len(self._source.lines) + 1
        else:
            self._declare(name, arguments)

    def _declare(self, directive: str, arguments: str) -> None:
        name = directives.first_name(arguments)
        if directive == ".amdgpu_hsa_kernel":
            self._builder.kernels.add(name)
        elif directive == ".type":
            self._declared.add(name)
            if arguments.lower().rstrip('"').endswith(("function", "stt_func")):
                self._builder.functions.add(name)
        elif directive in directives.DECLARATIONS:
            names = directives.names(arguments)
            self._declared.update(names)
            if directive in (".globl", ".global", ".weak"):
                self._builder.exported.update(names)
        elif not directives.is_harmless(directive):
            is_end = directive in directives.EXPANDING_BLOCKS.values() or directive in (".else", ".elseif")
            raise InputError(
                f"{directive} has no block to end" if is_end else f"unknown directive '{directive[:60]}'"
            )

    def _assign(self, arguments: str, line: int) -> None:
        written, comma, expression = arguments.partition(",")
        name = written.strip()
        if not comma or not is_name(name):
            raise InputError("expected a symbol, a comma and an expression")
        if expression.strip() == "." and name not in self._labels:
            self._add_label(directives.unquoted(name), line)
        elif name == "." or expression.strip() == ".":
            self._note_obstacle("this use of '.'", line)
        elif name not in self._unknown_symbols:
            self._symbols.define(name, expression)

    def _align(self, directive: str, arguments: str, line: int) -> None:
        scanner = Scanner(arguments or "0", self._symbols)
        amount = scanner.integer_in(0, 1 << 32, "the alignment")
        is_power = directives.ALIGNMENTS[directive]
        self._section.add_marker().alignment = 1 << min(amount, 32) if is_power else amount or 1
        filling = scanner.integer() if scanner.skip(",") and scanner.peek() not in (",", END) else 0
        if filling and filling not in _PADDING and self._section.is_code:
            self._note_obstacle(f"what this {directive} fills with", line)

    def _add_padding(self, directive: str, arguments: str, line: int) -> bool:
        """Reads a `.fill` of s_nop or s_code_end as instructions. Returns False for any other data."""
        parts = arguments.split(",")
        if directive != ".fill" or len(parts) != 3 or symbol_names(arguments):
            return False
        count, size, word = [Scanner(part, self._symbols).integer() for part in parts]
        if size != 4 or word not in _PADDING or count > _MAX_PADDING:
            return False
        instruction = self._parser.parse(_PADDING[word])
        self._section.sites += [Site(instruction, line) for _ in range(count)]
        self._padding += max(count, 0)
        return True

    def _block(self, opener: str, closer: str) -> list[str]:
        """Consumes a block of settings or YAML, and returns its raw lines."""
        lines, start = self._source.lines, self._next
        for number in range(start, len(lines) + 1):
            if closer in lines[number - 1] and lines[number - 1].lstrip().startswith(closer):
                self._next = number + 1
                return lines[start - 1 : number - 1]
        raise InputError(f"this {opener} has no {closer}")

    def _read_settings(self, opener: str, arguments: str) -> None:
        if opener in directives.METADATA_BLOCKS:
            first = self._next
            lines = self._block(opener, directives.METADATA_BLOCKS[opener])
            if opener in (directives.KERNEL_METADATA, directives.SHADER_METADATA):
                self._builder.metadata.add_yaml(self._source.without_comments(first, len(lines)), first - 1)
            return
        name = directives.first_name(arguments) or self._last_label
        self._builder.kernels.add(name)
        settings = self._builder.descriptors[name] = descriptor.DescriptorSettings(opener != ".amdhsa_kernel")
        first = self._next
        end = first + len(self._block(opener, directives.DESCRIPTOR_BLOCKS[opener]))
        for statement in self._source.statements(first, end):
            word, expression = directives.split_setting(statement.text)
            setting = descriptor.setting_named(word)
            if setting:
                settings.add(setting, self._setting_value(word, expression), DeclaredAt("", statement.line))
            elif word and not word.startswith(descriptor.PREFIX) and "=" not in statement.text:
                settings.unevaluated.append(word)

    def _setting_value(self, word: str, expression: str) -> int | None:
        scanner = Scanner(expression, self._symbols)
        try:
            value = scanner.expression()
        except InputError:
            if directives.is_essential_setting(word):
                raise
            return None
        return value if scanner.is_known else None

    def _skip_expansion(self, opener: str, arguments: str, line: int) -> None:
        self._note_obstacle(opener, line)
        if opener == ".macro":
            self._macros.add(directives.first_name(arguments))
            self._parser.known.clear()
        closer = directives.EXPANDING_BLOCKS.get(opener, "")
        depth = int(closer != "")
        while depth and self._next <= len(self._source.lines):
            statement = self._source.statement(self._next)
            self._next = statement.last + 1
            word, rest = statement.split()
            word = directives.canonical(word)
            depth += int(directives.EXPANDING_BLOCKS.get(word) == closer) - int(word == closer)
            if word == ".macro":
                self._macros.add(directives.first_name(rest))
            elif word in directives.ASSIGNMENTS:
                self._unknown_symbols.add(directives.first_name(rest))
                self._symbols.forget(directives.first_name(rest))

    def _check_symbols(self, instruction: Instruction) -> None:
        for at, operand in enumerate(instruction.operands):
            if operand.kind == BLOCK and operand.text in self._symbols.deferred:  # set after the branch
                label = self._symbols.substituted(operand.text)
                operand = instruction.operands[at] = Operand(BLOCK, operand.register, 0, 0, label)
            if operand.kind == BLOCK or (operand.kind == SYMBOL and ":" not in operand.text):
                for written in symbol_names(operand.text):
                    name = re.sub(r"@[\w@]*$", "", written)
                    self._refer_to(directives.unquoted(name), instruction, name != written)

    def _refer_to(self, name: str, instruction: Instruction, is_relocated: bool) -> None:
        self._builder.referenced.add(name)
        is_known = name in self._labels or name in self._symbols.values or name in self._symbols.deferred
        if is_known or is_relocated or name in self._declared or self.obstacle is not None:
            return
        sites = [site for section in self._builder.sections.values() for site in section.sites]
        line = min([site.line for site in sites if site.instruction is instruction], default=0)
        what = "label" if instruction.operand("simm16").kind == BLOCK else "symbol"
        shown = re.sub(r"^\.L(\d+)\$\d+$", r"\1", name)
        raise InputError(f"undefined {what} '{shown}'", self._source.name, line)
