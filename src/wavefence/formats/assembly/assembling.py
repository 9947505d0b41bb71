"""Has llvm-mc assemble a source, and traces each instruction back to its line and its calls."""

import os
import re
import tempfile
from bisect import bisect_right
from typing import Final

from wavefence.code.instruction import NO_ADDRESS, Origin, Site
from wavefence.errors import InputError, LlvmError
from wavefence.formats.assembly import shadow
from wavefence.formats.assembly.line_table import Row, read_rows
from wavefence.formats.assembly.shadow import Place, Shadow
from wavefence.formats.assembly.source import Source
from wavefence.formats.assembly.target_id import required_target
from wavefence.formats.binary.code import BinaryListing
from wavefence.formats.binary.decoder import why_undecodable
from wavefence.formats.binary.elf import Elf
from wavefence.formats.binary.layout import Layout
from wavefence.formats.binary.sources import Memory
from wavefence.formats.program import ReadOptions
from wavefence.isa.target import Target
from wavefence.llvm.tools import Result, complaint, file_argument, find_tool

LONGEST_RUN: Final = 120.0  # seconds


class Run:
    """One execution of a statement. A macro's statements run once for each call."""

    def __init__(self, place: Place, caller: "Run | None") -> None:
        self.place = place
        self.caller = caller  # the macro call or `.include` that it runs in

    def chain(self) -> "list[Run]":
        """This, then its callers."""
        runs = [self]
        while runs[-1].caller is not None:
            runs.append(runs[-1].caller)
        return runs


class Emission(Origin):
    """The origin of the one instruction at some offset in a section."""

    def __init__(self, run: Run, section: str, offset: int, calls: list[tuple[str, int]]) -> None:
        super().__init__(run.place.source.name, calls)
        self.run = run
        self.section = section
        self.offset = offset


class _Trace:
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
            elif row.line in places:
                run = latest[row.section] = Run(places[row.line], caller)
                self._offsets.setdefault(row.section, []).append(row.address)
                self._runs.setdefault(row.section, []).append(run)

    def locate(self, site: Site, section: str) -> None:
        index = bisect_right(self._offsets.get(section, []), site.address) - 1
        if index >= 0:
            run = self._runs[section][index]
            site.line = run.place.statement.line
            site.origin = Emission(run, section, site.address, self._calls_of(run.caller))
        site.address = NO_ADDRESS

    def _calls_of(self, caller: Run | None) -> list[tuple[str, int]]:
        calls = self._calls.get(caller)
        if calls is None:
            chain = caller.chain() if caller else []
            calls = self._calls[caller] = [(run.place.source.name, run.place.statement.line) for run in chain]
        return calls


def _error(result: Result, copies: Shadow, name: str) -> InputError:
    """llvm-mc's first complaint, at the innermost line that it names of a real file."""
    reports = re.findall(r"^(.*?):(\d+):\d+: (error|note|warning): (.*)$", result.stderr, re.MULTILINE)
    errors = [at for at, report in enumerate(reports) if report[2] == "error"]
    if not errors:
        return InputError(f"llvm-mc failed: {complaint(result)}", name)
    message = reports[errors[0]][3]
    if "Could not find include file" in message:
        message = f"cannot find the include file {message.partition('file ')[2]}; give its folder with -I"
    for path, line, _, _ in reports[errors[0] : errors[1] if len(errors) > 1 else len(reports)]:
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
    if target.may_replay and "xnack" not in target.mattr:  # some descriptors hold only without it
        targets += [each.with_features("-xnack") for each in targets]
    return targets


def _arguments(target: Target, options: ReadOptions, copies: Shadow, output: str) -> list[str]:
    features = [each for each in target.mattr.split(",") if each and "unclause" not in each]
    return [
        f"-triple={target.triple}",
        f"-mcpu={target.gpu}",
        f"-mattr={','.join(features)}",
        "-filetype=obj",
        "-dwarf-version=4",
        "--no-warn",
        f"-asm-macro-max-nesting-depth={shadow.DEEPEST_NESTING}",
        *[f"-I={folder}" for folder in options.include_folders],
        *[f"--defsym={name}={value}" for name, value in options.symbols],
        "-o",
        output,
        file_argument(copies.main),
    ]


class Assembled:
    """Raises InputError if the source does not assemble, and LlvmError if LLVM cannot do the job."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        sources = shadow.sources_of(source, options)
        self.target = required_target(sources, options)
        tool = find_tool("llvm-mc")
        if why_undecodable(self.target):
            raise LlvmError(why_undecodable(self.target).partition(";")[0])
        with tempfile.TemporaryDirectory(prefix="wavefence-") as folder:
            copies = Shadow(sources, options, folder)
            output = os.path.join(folder, "out.o")
            failures: list[Result] = []
            for mode in _modes(self.target, sources):
                result = tool.run(_arguments(mode, options, copies, output), timeout=LONGEST_RUN)
                if not result.status:
                    self.target = self.target.with_wave_size(mode.wave32)
                    break
                failures.append(result)
                if " at most " in result.stderr:
                    raise _error(result, copies, source.name)
            else:
                raise _error(min(failures, key=lambda each: each.stderr.count("error:")), copies, source.name)
            with open(output, "rb") as file:
                elf = Elf(Memory(file.read()))
        self._layout = Layout(elf, self.target)
        self._trace = _Trace(read_rows(elf), copies.places)

    def listing(self) -> BinaryListing:
        """Each site has an `Emission` as its origin."""
        return BinaryListing(self._layout, self._trace.locate)
