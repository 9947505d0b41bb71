"""Reads a source that needs an assembler: one with macros, conditionals, includes or raw words.

llvm-mc assembles an instrumented copy, the object is read like any binary, and its line table leads each
instruction back to the statement that made it.
"""

import re
import struct
import tempfile
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError, LlvmError
from wavefence.formats import descriptor
from wavefence.formats.assembly.instrumented import (
    DESCRIPTOR_SECTION,
    METADATA_SECTION,
    InstrumentedSources,
    is_assembled,
)
from wavefence.formats.assembly.llvm_mc import Assembler, EncodingMap
from wavefence.formats.assembly.source import Source, sources_of
from wavefence.formats.assembly.target_id import required_target
from wavefence.formats.assembly.tracing import Emission, Trace
from wavefence.formats.binary.code import BinaryListing
from wavefence.formats.binary.decoder import OLDEST_DISASSEMBLED, Decoder, why_undecodable
from wavefence.formats.binary.elf import Elf
from wavefence.formats.binary.layout import Layout
from wavefence.formats.binary.sources import InMemory
from wavefence.formats.listing.linear import FunctionSymbol
from wavefence.formats.program import ReadOptions
from wavefence.ir.function import NO_INSTRUCTION, Gap
from wavefence.ir.instruction import Site
from wavefence.ir.kernel import DeclaredAt
from wavefence.llvm import signals
from wavefence.llvm.tools import find_tool

_ENDINGS: Final = ("s_endpgm", "s_setpc", "s_set_pc")


class Assembled:
    """Raises InputError if the source does not assemble, and LlvmError if LLVM cannot do the job."""

    def __init__(self, source: Source, options: ReadOptions, context: Context) -> None:
        self.context = context
        sources = sources_of(source, options)
        target = required_target(sources, options)
        find_tool("llvm-mc")  # so that this is what is said to be missing
        has_disassembler = target.generation >= OLDEST_DISASSEMBLED
        if has_disassembler and (reason := why_undecodable(target, context)):
            raise LlvmError(reason)
        with signals.unwinding(), tempfile.TemporaryDirectory(prefix="wavefence-") as folder:
            copies = InstrumentedSources(sources, options, folder)
            assembler = Assembler(sources, options, copies)
            mode, content = assembler.assemble(target)
            self._decoder = (
                None if has_disassembler else Decoder(mode, EncodingMap(assembler.encodings(mode)), context)
            )
        self.target = target.with_wave_size(mode.wave32)
        elf = Elf(InMemory(content))
        self._layout = Layout(elf, self.target)
        self._trace = Trace(elf, copies.traced)
        self._refuse_undefined(copies.declared)
        self._add_plain_functions(copies)
        self.gaps = self._code_among_data(copies.macros)
        if not self.gaps and not self.listing().finish():
            self.gaps.append(Gap(NO_INSTRUCTION))
        self._add_metadata(copies, source.name)
        self._add_settings(copies, source)

    def _code_among_data(self, macros: set[str]) -> list[Gap]:
        """A gap for each data section that has instructions, which would otherwise go unchecked."""
        names = [section.name for section in self._layout.file.sections if not section.is_code]
        gaps: list[Gap] = []
        for name in names:
            statement = self._trace.first_instruction(name, macros)
            if statement is not None:
                reason = f"this instruction is in {name}, which is not executable; is .text missing?"
                gaps.append(Gap(reason, statement.line, file=statement.source.name))
        return gaps

    def _add_plain_functions(self, copies: InstrumentedSources) -> None:
        """As in a flat file, a label with no `.type` may start a function if no code reaches it."""
        layout = self._layout
        texts = [statement.text for statement in copies.traced.values()]
        referenced = set(re.findall(r"[\w.$]+", " ".join([text for text in texts if text[0] in "sS"])))
        for name, address in layout.addresses.items():
            region, known = layout.region_at(address), layout.symbols.get(address)
            is_bare = address in layout.labels and not (known and known.name)
            if region is None or not is_bare or name.startswith("."):
                continue
            run = self._trace.run_before(region.section.name, region.offset + address - region.address)
            is_cut_off = run is not None and run.statement.text.lower().startswith(_ENDINGS)
            if run is None or (is_cut_off and name not in referenced):
                symbol = FunctionSymbol(name, known.target if known else self.target, address)
                symbol.is_tentative = True
                layout.symbols[address] = symbol

    def _add_metadata(self, copies: InstrumentedSources, name: str) -> None:
        section = self._layout.file.named(METADATA_SECTION)
        if section is None:
            return
        metadata = copies.metadata(self._layout.file.bytes_of(section))
        self.gaps += metadata.gaps
        for symbol in self._layout.symbols.values():
            metadata.apply_to(symbol)
            lines = symbol.kernel.metadata_lines
            lines.update({key: DeclaredAt("", at.line) for key, at in lines.items() if at.file == name})

    def _add_settings(self, copies: InstrumentedSources, source: Source) -> None:
        """Complete each descriptor with its lines, and with the settings that llvm-mc was not given."""
        layout = self._layout
        section = layout.file.named(DESCRIPTOR_SECTION)
        if section is None or section.size % 16:
            return
        relocations = layout.file.relocations(layout.file.symbols(), [section])[section.index]
        records: dict[int, dict[int, int | None]] = {}  # by the kernel's address and the setting's index
        values: dict[int, int | None] = {}
        for at, (index, value) in enumerate(struct.iter_unpack("<qq", layout.file.bytes_of(section))):
            relocation = relocations.get(16 * at + 8)
            if index:
                values[abs(index)] = value if index > 0 and relocation is None else None
                continue
            values = {}
            if relocation is not None and relocation.symbol.section is not None:
                offset = relocation.symbol.offset + (relocation.addend or value)
                records[layout.address_in(relocation.symbol.section, offset)] = values
        for address in records.keys() & layout.descriptors.keys():
            settings = layout.descriptors[address]
            del settings.values[descriptor.SGPR_BLOCKS]  # the copy has 0 in place of the real count
            for index in sorted(records[address].keys() & copies.settings.keys()):
                statement, value = copies.settings[index], records[address][index]
                word = statement.split()[0].lower()
                name = descriptor.setting_named(word)
                file = "" if statement.source is source else statement.source.name
                where = DeclaredAt(file, statement.line)
                if value is None and is_assembled(word):
                    settings.lines[name] = where
                else:
                    settings.add(name, value, where)
            settings.apply_to(layout.symbols[address])

    def _refuse_undefined(self, declared: set[str]) -> None:
        """Reports a misspelled symbol, which llvm-mc would silently leave to the linker.

        A symbol with `@rel32` or the like is meant for the linker. A constant that is set after its use gets
        a relocation too, but one without a name.
        """
        for index, relocations in self._layout.relocations.items():
            for offset, relocation in relocations.items():
                symbol = relocation.symbol
                run = self._trace.run_at(self._layout.file.sections[index].name, offset)
                if symbol.section or not symbol.name or symbol.name in declared or run is None:
                    continue
                if not any("@" in each.statement.text for each in run.chain()):
                    problem = f"undefined label or symbol '{symbol.name}'"
                    raise InputError(problem, run.statement.source.name, run.statement.line)

    def listing(self) -> BinaryListing:
        """Each site has an `Emission` as its origin."""
        return BinaryListing(self._layout, self.context, self._trace.locate, self._decoder)

    def text_at(self, site: Site) -> str:
        """The statement as written, or its disassembly if it is a raw word or uses a macro parameter."""
        written = site.origin.run.statement.text if isinstance(site.origin, Emission) else "."
        needs_expansion = written.startswith(".") or "\\" in written
        return site.instruction.text if needs_expansion else " ".join(written.split())
