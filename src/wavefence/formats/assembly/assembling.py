"""Has llvm-mc assemble a source, and traces each instruction back to its line and its calls."""

import os
import re
import signal
import sys
import tempfile
from typing import Final

from wavefence.code.function import Gap
from wavefence.errors import InputError, LlvmError
from wavefence.formats.assembly import shadow
from wavefence.formats.assembly.includes import sources_of
from wavefence.formats.assembly.line_table import read_rows
from wavefence.formats.assembly.phrasebook import Phrasebook
from wavefence.formats.assembly.shadow import Shadow
from wavefence.formats.assembly.source import Source
from wavefence.formats.assembly.target_id import required_target
from wavefence.formats.assembly.tracing import Trace
from wavefence.formats.binary.code import BinaryListing
from wavefence.formats.binary.decoder import OLDEST_DISASSEMBLED, Decoder, why_undecodable
from wavefence.formats.binary.elf import Elf
from wavefence.formats.binary.layout import Layout
from wavefence.formats.binary.sources import Memory
from wavefence.formats.files import read_bytes
from wavefence.formats.group_sizes import group_sizes_in_text
from wavefence.formats.listing.linear import FunctionSymbol
from wavefence.formats.program import ReadOptions
from wavefence.isa.target import Target
from wavefence.llvm.tools import Result, complaint, file_argument, find_tool

LONGEST_RUN: Final = 120.0  # seconds
# What llvm-mc may use, beyond what the size of the source itself explains.
MOST_MEMORY: Final = 1 << 30
LARGEST_OBJECT: Final = 1 << 26
# A file, a line, a kind and a message; then the statement, and the number of its place if it has one.
_REPORT: Final = r"(?m)^(.*?):(\d+):\d+: (error|note|warning): (.*)(?:\n(.*?)(?:;(\d+))?\n[ \t~]*\^)?"
_NO_VALUE: Final = "expected absolute expression"
_OUTPUT: Final = ".out"
_ENDINGS: Final = ("s_endpgm", "s_setpc", "s_set_pc")


def _limit_reached(result: Result) -> str:
    if "out of memory" in result.stderr or "bad_alloc" in result.stderr:
        return f"assembling may take at most {MOST_MEMORY >> 20} MiB of memory"
    if sys.platform == "linux" and (result.status == -signal.SIGXFSZ or "File too large" in result.stderr):
        return f"a source may assemble to at most {LARGEST_OBJECT >> 20} MiB"
    return ""


def _failure(result: Result) -> str:
    crash = f"llvm-mc crashed on it, with signal {-result.status}" if result.status < 0 else ""
    return _limit_reached(result) or crash or f"llvm-mc failed: {complaint(result)}"


def _reworded(message: str, statement: str) -> str:
    """llvm-mc's messages count on the statement that it shows below them."""
    if message in shadow.LIMITS:
        return shadow.LIMITS[message]
    if "Could not find include file" in message:
        return f"cannot find the include file {message.partition('file ')[2]}; give its folder with -I"
    if statement.strip() and shadow.OWN_PREFIX not in statement and ".error" not in statement:
        message += f", in '{' '.join(statement.split())[:100]}'"
    return message + ("; if a symbol has no value, give it with --defsym" if _NO_VALUE in message else "")


def _error(result: Result, copies: Shadow, name: str) -> InputError:
    """llvm-mc's first complaint, at the innermost line that it names of a real file."""
    reports = re.findall(_REPORT, result.stderr)
    errors = [at for at, report in enumerate(reports) if report[2] == "error"]
    if not errors:
        return InputError(_failure(result), name)
    message, statement, number = reports[errors[0]][3:]
    message = _reworded(message, statement)
    place = copies.places.get(int(number or 0))
    if place is not None:
        return InputError(message, place.source.name, place.statement.line)
    for path, line, *_ in reports[errors[0] : errors[1] if len(errors) > 1 else len(reports)]:
        if not path.startswith("<"):
            file, number = copies.original(path, int(line))
            return InputError(message, file, number)
    return InputError(message, name)


def _modes(target: Target, sources: list[Source]) -> list[Target]:
    """The assembler must be told what a source only shows. The likeliest comes first."""
    targets = [target]
    if target.has_two_wave_sizes and "wavefrontsize" not in target.mattr:
        is_wide = re.search(
            r"wavefront_size32\s+0|v_cmp_\w+\s+(vcc\s*,|s\[)", "".join([each.text for each in sources])
        )
        targets.insert(0 if is_wide else 1, target.with_wave_size(False))
    if target.has("true16") and "real-true16" not in target.mattr:
        other = "-real-true16" if target.has("real-true16") else "+real-true16"
        targets += [each.with_features(other) for each in targets]
    return targets


def _arguments(target: Target, sources: list[Source], options: ReadOptions) -> list[str]:
    features = [each for each in target.mattr.split(",") if each and "unclause" not in each]
    # LLVM now takes the kernel headers of code object version 2 only for Mesa.
    is_old = any(each.statements_of(".amd_kernel_code_t") for each in sources) and not any(
        each.statements_of(".amdhsa_kernel") for each in sources
    )
    return [
        f"-triple={'amdgcn-mesa-mesa3d' if is_old else target.triple}",
        f"-mcpu={target.gpu}",
        f"-mattr={','.join(features)}",
        "-dwarf-version=4",
        "--no-warn",
        "--save-temp-labels",  # a function may have a private name
        f"-asm-macro-max-nesting-depth={4 * shadow.DEEPEST_NESTING}",  # it counts repeats too
        *[f"-I={folder}" for folder in (*options.include_folders, os.path.dirname(sources[0].name))],
        *[f"--defsym={name}={value}" for name, value in options.symbols],
    ]


def _run(mode: Target, sources: list[Source], options: ReadOptions, copies: Shadow, flag: str) -> Result:
    """The output is left beside the main copy."""
    size = sum([len(each.text) for each in sources])
    files = ["-o", copies.main + _OUTPUT, file_argument(copies.main)]
    limits = LONGEST_RUN, MOST_MEMORY + 64 * size, LARGEST_OBJECT + 4 * size
    return find_tool("llvm-mc").run_bounded([*_arguments(mode, sources, options), flag, *files], *limits)


def _assemble(
    target: Target, sources: list[Source], options: ReadOptions, copies: Shadow
) -> tuple[Target, bytes]:
    """The object, and the mode in which it could be made."""
    failures: list[Result] = []
    for mode in _modes(target, sources):
        result = _run(mode, sources, options, copies, "-filetype=obj")
        if not result.status:
            return mode, read_bytes(copies.main + _OUTPUT)
        failures.append(result)
        if _limit_reached(result) or any(each in result.stderr for each in shadow.LIMITS):
            break  # no other mode would help
    raise _error(min(failures, key=lambda each: each.stderr.count("error:")), copies, sources[0].name)


def _own_decoder(mode: Target, sources: list[Source], options: ReadOptions, copies: Shadow) -> Decoder:
    result = _run(mode, sources, options, copies, "-show-encoding")
    if result.status:
        raise LlvmError(_failure(result))
    return Decoder(mode, Phrasebook(read_bytes(copies.main + _OUTPUT).decode("latin-1")))


class Assembled:
    """Raises InputError if the source does not assemble, and LlvmError if LLVM cannot do the job."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        sources = sources_of(source, options)
        target = required_target(sources, options)
        find_tool("llvm-mc")  # so that this is what is said to be missing
        has_disassembler = target.generation >= OLDEST_DISASSEMBLED
        if has_disassembler and why_undecodable(target):
            raise LlvmError(why_undecodable(target).partition(";")[0])
        with tempfile.TemporaryDirectory(prefix="wavefence-") as folder:
            copies = Shadow(sources, options, folder)
            mode, content = _assemble(target, sources, options, copies)
            self._decoder = None if has_disassembler else _own_decoder(mode, sources, options, copies)
        self.target = target.with_wave_size(mode.wave32)
        elf = Elf(Memory(content))
        self._layout = Layout(elf, self.target)
        self._trace = Trace(read_rows(elf), copies.places)
        self._refuse_undefined(copies.declared)
        self._add_plain_functions(copies)
        self._add_group_sizes(sources)
        self.gaps = self._code_among_data(copies.macros)

    def _code_among_data(self, macros: set[str]) -> list[Gap]:
        names = [section.name for section in self._layout.file.sections if not section.is_code]
        gaps: list[Gap] = []
        for name in names:
            place = self._trace.first_instruction(name, macros)
            if place is not None:
                reason = f"this instruction is in {name}, which is not executable; is .text missing?"
                gaps.append(Gap(reason, place.statement.line, file=place.source.name))
        return gaps

    def _add_plain_functions(self, copies: Shadow) -> None:
        """As in a flat file, a bare label may start a function if nothing leads to it."""
        layout = self._layout
        texts = [place.statement.text for place in copies.places.values()]
        referenced = set(re.findall(r"[\w.$]+", " ".join([text for text in texts if text[0] in "sS"])))
        for name, address in layout.addresses.items():
            region, known = layout.region_at(address), layout.symbols.get(address)
            is_bare = address in layout.labels and not (known and known.name)
            if region is None or not is_bare or name.startswith("."):
                continue
            run = self._trace.run_before(region.section.name, region.offset + address - region.address)
            is_cut_off = run is not None and run.place.statement.text.lower().startswith(_ENDINGS)
            if run is None or (is_cut_off and name not in referenced):
                symbol = FunctionSymbol(name, known.target if known else self.target, address)
                symbol.is_tentative = True
                layout.symbols[address] = symbol

    def _add_group_sizes(self, sources: list[Source]) -> None:
        """The metadata was not assembled. Of several blocks, it is not known which would have been."""
        described = [each for each in sources for _ in each.statements_of(".amdgpu_metadata")]
        sizes = group_sizes_in_text(described[0].text) if len(described) == 1 else {}
        for symbol in self._layout.symbols.values():
            symbol.most_work_items = sizes.get(symbol.name, 0)

    def _refuse_undefined(self, declared: set[str]) -> None:
        """llvm-mc leaves a misspelled name to the linker. One with `@rel32` or the like is meant for it.

        A constant that is set after its use is left to the linker too, with no name.
        """
        for index, relocations in self._layout.relocations.items():
            for offset, relocation in relocations.items():
                symbol = relocation.symbol
                run = self._trace.run_at(self._layout.file.sections[index].name, offset)
                if symbol.section or not symbol.name or symbol.name in declared or run is None:
                    continue
                if not any("@" in each.place.statement.text for each in run.chain()):
                    problem = f"undefined label or symbol '{symbol.name}'"
                    raise InputError(problem, run.place.source.name, run.place.statement.line)

    def listing(self) -> BinaryListing:
        """Each site has an `Emission` as its origin."""
        return BinaryListing(self._layout, self._trace.locate, self._decoder)
