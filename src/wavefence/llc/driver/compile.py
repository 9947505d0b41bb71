"""Compiling through llc's whole pipeline, with each of our passes run by us.

llc takes the input as far as our first pass. From there the code goes back and forth as MIR,
and llc prints it at the end.
"""

import os
import re
from functools import cached_property
from itertools import groupby

from wavefence.errors import InputError, InputErrors, LlvmError, UsageError
from wavefence.formats import files
from wavefence.formats.mir.reader import MirFile, MirOptions, read_mir
from wavefence.formats.mir.writer import write_mir
from wavefence.ir.function import Function
from wavefence.isa.target import HSA_TRIPLE, get_target
from wavefence.llc.driver import lost_facts, round_trip
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.corrections import Correction
from wavefence.llc.driver.llc_runner import LLVM_MAJOR, LlcRunner
from wavefence.llc.driver.mir_text import MirText, ir_name
from wavefence.llc.driver.pipeline import alias_analyses, make_plan
from wavefence.llc.driver.run_passes import apply_passes, mir_options
from wavefence.llc.driver.spill_counts import count_spills, may_spill
from wavefence.llvm.tools import file_argument, find_tool


def compile_input(arguments: LlcArguments) -> bytes:
    """What llc would write for this command line."""
    if arguments.get("mcpu"):
        get_target(arguments.get("mcpu"))  # llc would only warn, and compile for some other GPU
    return _Compilation(arguments).run()


def _decode(output: bytes) -> str:
    return output.decode("utf-8", "surrogateescape")


class _Compilation:
    def __init__(self, arguments: LlcArguments) -> None:
        self._arguments = arguments
        self._plan = make_plan(arguments)
        self._name = files.display_name(arguments.input)
        self._source = files.read_bytes(arguments.input)
        self._mir = MirText("")
        self._parsed: MirFile | None = None  # the same code, for as long as llc has not changed it
        self._lines_are_users = False
        self._code: dict[str, Function] = {}  # for targets and attributes, which never change
        self._unnamed: list[str] = []

    @cached_property
    def _llc(self) -> LlcRunner:
        """Not looked for until it is needed, as some stretches of the pipeline are all ours."""
        return LlcRunner(self._arguments)

    def run(self) -> bytes:
        plan = self._plan
        if plan.head is None:
            self._read_source()
        elif plan.steps or plan.tail is not None:
            self._run_head(plan.head)
        else:
            return self._llc.run_short_of_our_passes(*self._on_source(plan.head))
        if self._mir.functions:
            names = [function.name for function in self._mir.functions]
            self._code = dict(zip(names, [each.code for each in self._parse().functions], strict=True))
        if plan.tail is not None and not plan.ends_in_mir:
            corrections = [] if self._arguments.reads_mir else self._corrections_from_head()
            self._run_steps()
            return self._print(plan.tail, corrections)
        self._run_steps()
        if plan.tail is not None:
            self._hand_off(plan.tail)
        return files.encode_text(str(self._mir))

    def _read_source(self) -> None:
        if not self._arguments.reads_mir:
            raise UsageError("a start this late in the pipeline needs MIR: name it *.mir, or give -x mir")
        text = files.decode_text(self._source, self._name).removeprefix("\ufeff")
        self._parsed = read_mir(text, self._name, mir_options(self._arguments))
        self._mir = MirText(write_mir(self._parsed))
        self._lines_are_users = True

    def _on_source(self, flags: list[str]) -> tuple[list[str], bytes]:
        """The flags and the standard input that put the user's file through llc."""
        arguments = self._arguments
        flags = flags + (["-x=mir"] if arguments.reads_mir else [])
        is_text = b"\0" not in self._source
        if is_text and not arguments.triple and not re.search(rb"(?m)^\s*target\s+triple", self._source):
            flags.append(f"-mtriple={HSA_TRIPLE}")
        # llc puts the name in its messages and its output, but a pipe can be read only once.
        path = arguments.input
        is_file = (
            path != files.STANDARD_STREAM
            and os.path.isfile(path)
            and not path.startswith(("/dev/", "/proc/"))
        )
        if is_file and (arguments.reads_mir or not path.endswith(".mir")):
            return flags + [file_argument(path)], b""
        return flags, self._source

    def _head_output(self, flags: list[str]) -> tuple[MirText, list[str]]:
        mir = MirText(_decode(self._llc.run(*self._on_source(flags))))
        if not mir.triple.startswith("amdgcn"):
            raise InputError(f"the triple '{mir.triple}' is not an amdgcn one", self._name)
        round_trip.drop_unnumbered_metadata(mir)
        return mir, round_trip.name_unnamed_globals(mir, self._arguments.level > 0)

    def _run_head(self, flags: list[str]) -> None:
        self._mir, self._unnamed = self._head_output(flags)
        self._mir.hide_definitions_without_code()  # llc passes over local functions that nothing uses
        arguments = self._arguments
        if arguments.level == 0 and not arguments.reads_mir and not arguments.is_off("enable-ipra"):
            # At -O0 it is only allocation across calls that makes llc take callees first.
            self._mir.sort_functions([ir_name(spelling) for spelling in self._mir.call_order()])

    def _parse(self) -> MirFile:
        if self._parsed is None:
            given = self._arguments
            triple = self._mir.triple or given.triple
            options = MirOptions(
                given.get("mcpu"), given.get("mattr"), triple, given.llvm_version, given.level > 0
            )
            try:
                self._parsed = read_mir(str(self._mir), self._name, options)
            except InputError as error:
                raise InputError(f"cannot read what llc made of it: {error.message}", self._name) from None
        return self._parsed

    def _run_steps(self) -> None:
        functions = self._code.values()
        needed = [step for step in self._plan.steps if any(step.matters(code) for code in functions)]
        for is_ours, group in groupby(needed, lambda step: step.is_ours):
            names = [step.name for step in group]
            if is_ours:
                self._run_ours(names)
            else:
                analyses = alias_analyses(self._arguments) if "postmisched" in names else []
                self._hand_off([f"-run-pass={','.join(analyses + names)}"])

    def _run_ours(self, names: list[str]) -> None:
        parsed = self._parse()
        try:
            apply_passes(parsed, self._name, names, self._arguments)
        except InputErrors as error:
            if self._lines_are_users:
                raise
            raise InputErrors([InputError(each.message, self._name) for each in error.errors]) from None
        self._mir = MirText(write_mir(parsed))

    def _run_llc(self, flags: list[str]) -> bytes:
        for text, code in self._mir.paired(self._code):
            round_trip.make_readable(text, code)
        if self._plan.head is not None and not self._arguments.is_on("verify-machineinstrs"):
            round_trip.skip_verifier(self._mir)
        if not self._arguments.triple and not self._mir.triple:
            flags = flags + [f"-mtriple={HSA_TRIPLE}"]
        return self._llc.run_on_our_mir(flags, files.encode_text(str(self._mir)))

    def _hand_off(self, flags: list[str]) -> None:
        unread = {function.name: round_trip.unread_fields(function) for function in self._mir.functions}
        self._mir = MirText(_decode(self._run_llc(flags)))
        self._parsed = None
        self._lines_are_users = False
        round_trip.restore(self._mir, unread)

    def _corrections_from_head(self) -> list[Correction]:
        pairs = self._mir.paired(self._code)
        corrections = lost_facts.unnamed_corrections(pairs, self._unnamed)
        reporting = [text for text, code in pairs if lost_facts.reports_spills(code)]
        if any(may_spill(text) for text in reporting):
            # The head once more, to where each spill is still one instruction.
            early = {
                each.name: each for each in self._head_output(["-stop-before=prologepilog"])[0].functions
            }
            counts = [count_spills(early[text.name], text) for text in reporting]
            corrections += lost_facts.spill_corrections(pairs[0][1].target.os, counts)
        return corrections

    def _print(self, flags: list[str], corrections: list[Correction]) -> bytes:
        if not self._arguments.reads_mir:
            self._mir.sort_definitions()  # a late start follows the module's order, not the call graph
        corrections = corrections + lost_facts.restore(self._mir, self._mir.paired(self._code))
        filetype = self._arguments.filetype
        if filetype == "null" or not corrections:
            return self._run_llc([*flags, f"-filetype={filetype}"])
        assembly = _decode(self._run_llc(flags))
        for correction in corrections:
            assembly = correction(assembly)
        return files.encode_text(assembly) if filetype == "asm" else self._assemble(assembly)

    def _assemble(self, assembly: str) -> bytes:
        if len({(code.target.gpu, code.target.wave32) for code in self._code.values()}) > 1:
            raise LlvmError("cannot make one object of functions for several GPUs here; use -filetype=asm")
        target = next(iter(self._code.values())).target
        flags = [f"-triple={target.triple}", f"-mcpu={target.gpu}", f"-mattr={target.mattr}", "-filetype=obj"]
        return find_tool("llvm-mc", LLVM_MAJOR).output(flags, files.encode_text(assembly))
