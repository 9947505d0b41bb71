"""Compiling through llc's whole pipeline, with our passes in the place of LLVM's.

One llc run, the head, takes the input as far as our first pass. From there the code goes back and forth
as MIR, and a last run, the tail, prints it.
"""

import os
import re
from functools import cached_property
from itertools import groupby
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError, InputErrors, LlvmError, UsageError, did_you_mean
from wavefence.formats import files
from wavefence.formats.mir.instructions import LineReader
from wavefence.formats.mir.reader import MirFile, MirFunction, MirOptions, read_mir
from wavefence.formats.mir.writer import write_mir
from wavefence.ir.function import Function
from wavefence.isa.target import HSA_TRIPLE, Target, get_target, is_gpu_triple
from wavefence.llc.driver import dumps, lost_facts, round_trip
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.lost_facts import Correction
from wavefence.llc.driver.mir_text import FunctionText, MirText, ir_name
from wavefence.llc.driver.pipeline import PipelinePass, alias_analyses, make_plan
from wavefence.llc.driver.run_passes import apply_passes, mir_options
from wavefence.llc.driver.runner import LlcRunner, find_llc
from wavefence.llc.passes.base import PASS_NAMES
from wavefence.llvm.tools import file_argument, find_tool

_STUB: Final = "body: |\n  bb.0:\n...\n"


def compile_input(arguments: LlcArguments) -> bytes:
    """What llc would write for this command line."""
    if arguments.get("mcpu"):
        get_target(arguments.get("mcpu")).require_known()
    return _Compilation(arguments).run()


def run_mixed_passes(arguments: LlcArguments, names: list[str]) -> bytes:
    """`-run-pass` or `-passes`, where some of the passes are LLVM's."""
    if arguments.get("mcpu"):
        get_target(arguments.get("mcpu")).require_known()
    try:
        find_llc(arguments, b"")
    except LlvmError as error:
        name = next(each for each in names if each not in PASS_NAMES)
        hint = did_you_mean(name, PASS_NAMES) or "."
        raise LlvmError(f"wavefence has no pass '{name}'{hint} If it is LLVM's, {error}") from None
    return _Compilation(arguments).run_passes(names)


def _decode(output: bytes) -> str:
    return output.decode("utf-8", "surrogateescape")


class _Compilation:
    def __init__(self, arguments: LlcArguments) -> None:
        self._arguments = arguments
        self._plan = make_plan(arguments)
        self._context = Context()
        self._name = files.display_name(arguments.input)
        self._source = files.read_bytes(arguments.input)
        self._text: MirText | None = None  # None from a run of our passes until somebody needs it
        self._parsed: MirFile | None = None  # the same code, for as long as llc has not changed it
        self._line_readers: dict[Target, LineReader] = {}  # most lines come back from llc unchanged
        self._was_handed_off = False
        self._has_source_lines = False  # whether line numbers in errors refer to the user's file
        self._code: dict[str, Function] = {}  # for targets and attributes, which never change
        self._is_from_head = False  # whether llc made the code, and so need not verify it
        self._unnamed: list[str] = []  # the symbols that we gave to unnamed globals

    @cached_property
    def _llc(self) -> LlcRunner:
        """Found on first use, since a part of the pipeline that has only our passes needs no LLVM."""
        return LlcRunner(self._arguments, self._source)

    @property
    def _mir(self) -> MirText:
        if self._text is None:
            self._text = MirText(write_mir(self._parse()))
        return self._text

    def run(self) -> bytes:
        plan = self._plan
        if plan.head is None:
            self._read_source()
        elif plan.steps or plan.tail is not None:
            self._run_head(plan.head)
        else:
            return self._llc.run_to_early_stop(*self._on_source(plan.head))
        self._index_functions()
        if plan.tail is not None and not plan.ends_in_mir:
            corrections = [] if self._arguments.reads_mir else self._corrections_from_head()
            self._run_steps()
            return self._print(plan.tail, corrections)
        self._run_steps()
        if plan.tail is not None:
            self._hand_off(plan.tail)
        return files.encode_text(str(self._mir))

    def run_passes(self, names: list[str]) -> bytes:
        """Neighbouring passes of LLVM's share one llc. The first of them reads the user's own file."""
        option = "run-pass" if self._arguments.get("run-pass") else "passes"
        groups = [list(group) for _, group in groupby(names, lambda name: name in PASS_NAMES)]
        if groups[0][0] in PASS_NAMES:
            self._read_source()
        else:
            listed = ",".join(groups.pop(0)) if len(groups) > 1 else self._arguments.get(option)
            output = self._llc.run(*self._on_source([f"-{option}={listed}"]))
            if not any(name in PASS_NAMES for name in names):
                return output
            self._text = MirText(_decode(output))
            round_trip.drop_unnumbered_metadata(self._mir)
        self._index_functions()
        for group in groups:
            if group[0] in PASS_NAMES:
                self._run_ours(group)
            else:
                self._hand_off([f"-{option}={','.join(group)}"])
        return files.encode_text(str(self._mir))

    def _index_functions(self) -> None:
        if self._mir.functions:
            names = [function.name for function in self._mir.functions]
            self._code = dict(zip(names, [each.code for each in self._parse().functions], strict=True))

    def _read_source(self) -> None:
        if not self._arguments.reads_mir:
            raise UsageError("a start this late in the pipeline needs MIR: name it *.mir, or give -x mir")
        text = files.decode_text(self._source, self._name).removeprefix("\ufeff")
        self._parsed = read_mir(text, self._name, mir_options(self._arguments), self._context)
        self._has_source_lines = True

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

    def _head_output(self, flags: list[str], is_repeat: bool = False) -> tuple[MirText, list[str]]:
        mir = MirText(_decode(self._llc.run(*self._on_source(flags), is_repeat)))
        if not is_gpu_triple(mir.triple):
            raise InputError(f"the triple '{mir.triple}' is not an amdgcn one", self._name)
        round_trip.drop_unnumbered_metadata(mir)
        return mir, round_trip.name_unnamed_globals(mir, self._arguments.level > 0)

    def _run_head(self, flags: list[str]) -> None:
        self._text, self._unnamed = self._head_output(flags)
        self._is_from_head = True
        self._mir.hide_definitions_without_code()  # llc emits no code for unused local functions
        arguments = self._arguments
        if arguments.level == 0 and not arguments.reads_mir and not arguments.is_off("enable-ipra"):
            # At -O0, llc emits callees first only because of -enable-ipra, which we turn off.
            self._mir.sort_functions([ir_name(spelling) for spelling in self._mir.call_order()])

    def _parse(self) -> MirFile:
        if self._parsed is None:
            self._parsed = self._read_back(self._mir)
        return self._parsed

    def _read_back(self, mir: MirText) -> MirFile:
        given = self._arguments
        options = MirOptions(
            given.get("mcpu"),
            given.get("mattr"),
            mir.triple or given.triple,
            given.llvm_version,
            given.level > 0,
        )
        options.line_readers = self._line_readers
        try:
            return read_mir(str(mir), self._name, options, self._context)
        except InputError as error:
            raise InputError(f"cannot read what llc made of it: {error.message}", self._name) from None

    def _run_steps(self) -> None:
        functions = self._code.values()
        needed = [
            step
            for step in self._plan.steps
            if dumps.is_printed(step.name, self._arguments) or any(step.is_needed(code) for code in functions)
        ]
        for is_ours, group in groupby(needed, lambda step: step.is_ours):
            if is_ours:
                self._run_ours([step.name for step in group])
            else:
                self._run_llvms(list(group))

    def _run_llvms(self, steps: list[PipelinePass]) -> None:
        names = [step.name for step in steps]
        analyses = alias_analyses(self._arguments) if "postmisched" in names else []
        flags = [f"-run-pass={','.join(analyses + names)}"]
        if self._may_withhold_functions():
            functions = self._parse().functions
            chosen = [
                each
                for each in functions
                if any(step.is_needed(each.code) and step.may_change(each.code) for step in steps)
            ]
            if not chosen or (len(chosen) < len(functions) and self._hand_off_only(chosen, flags)):
                return
        self._hand_off(flags)

    def _may_withhold_functions(self) -> bool:
        """A run of llc also renumbers blocks and fills in headers, which shows wherever MIR is printed."""
        prints = self._plan.ends_in_mir or any(name.startswith("print-") for name in self._arguments.options)
        return self._is_from_head and self._was_handed_off and not prints and self._llc.major == 22

    def _run_ours(self, names: list[str]) -> None:
        parsed = self._parse()
        try:
            apply_passes(parsed, self._name, names, self._arguments)
        except InputErrors as error:
            if self._has_source_lines:
                raise
            raise InputErrors([InputError(each.message, self._name) for each in error.errors]) from None
        self._text = None

    def _run_llc(self, flags: list[str], mir: MirText, stubs: str = "") -> bytes:
        for text, code in mir.paired(self._code):
            round_trip.make_readable(text, code)
        if self._is_from_head and not self._arguments.is_on("verify-machineinstrs"):
            round_trip.skip_verifier(mir)
        if not self._arguments.triple and not mir.triple:
            flags = flags + [f"-mtriple={HSA_TRIPLE}"]
        return self._llc.run_on_our_mir(flags, files.encode_text(str(mir) + stubs))

    def _through_llc(self, flags: list[str], mir: MirText, stubs: str = "") -> MirText:
        unread = {function.name: round_trip.unread_fields(function) for function in mir.functions}
        result = MirText(_decode(self._run_llc(flags, mir, stubs)))
        round_trip.restore(result, unread)
        return result

    def _hand_off(self, flags: list[str]) -> None:
        self._text = self._through_llc(flags, self._mir)
        self._parsed = None
        self._has_source_lines = False
        self._was_handed_off = True

    def _hand_off_only(self, chosen: list[MirFunction], flags: list[str]) -> bool:
        """Sends empty stubs for the other functions. False if the result does not fit in with those."""
        parsed = self._parse()
        part = MirFile()
        part.ir_lines, part.names_waits, part.functions = parsed.ir_lines, parsed.names_waits, chosen
        sent = MirText(write_mir(part))
        others = set(parsed.functions).difference(chosen)
        names = [
            FunctionText("\n" + each.code.mir.header).get("name")
            for each in parsed.functions
            if each in others
        ]
        result = self._through_llc(flags, sent, "".join([f"---\nname: {name}\n{_STUB}" for name in names]))
        if result.metadata != sent.metadata:  # instructions refer to it by number
            return False
        del result.functions[len(chosen) :]
        changed = dict(zip(chosen, self._read_back(result).functions, strict=True))
        parsed.functions = [changed.get(each, each) for each in parsed.functions]
        self._text = None
        return True

    def _corrections_from_head(self) -> list[Correction]:
        pairs = self._mir.paired(self._code)
        corrections = lost_facts.unnamed_corrections(pairs, self._unnamed)
        reporting = [text for text, code in pairs if lost_facts.reports_spills(code)]
        if any(lost_facts.may_spill(text) for text in reporting):
            # Compile again, and stop where each spill is still one pseudo-instruction.
            frame_layout = "prologepilog" if self._llc.major == 22 else "prolog-epilog"
            again, _ = self._head_output([f"-stop-before={frame_layout}"], is_repeat=True)
            early = {each.name: each for each in again.functions}
            counts = [lost_facts.count_spills(early[text.name], text) for text in reporting]
            corrections += lost_facts.spill_corrections(pairs[0][1].target.os, counts)
        return corrections

    def _print(self, flags: list[str], corrections: list[Correction]) -> bytes:
        if not self._arguments.reads_mir:
            self._mir.sort_definitions()  # from MIR, llc prints functions in the module's order
        corrections = corrections + lost_facts.restore(self._mir, self._mir.paired(self._code))
        filetype = self._arguments.filetype
        if filetype == "null" or not corrections:
            return self._run_llc([*flags, f"-filetype={filetype}"], self._mir)
        assembly = _decode(self._run_llc(flags, self._mir))
        for correction in corrections:
            assembly = correction(assembly)
        return files.encode_text(assembly) if filetype == "asm" else self._assemble(assembly)

    def _assemble(self, assembly: str) -> bytes:
        if len({(code.target.gpu, code.target.wave32) for code in self._code.values()}) > 1:
            raise LlvmError("cannot make one object of functions for several GPUs here; use -filetype=asm")
        target = next(iter(self._code.values())).target
        flags = [f"-triple={target.triple}", f"-mcpu={target.gpu}", f"-mattr={target.mattr}", "-filetype=obj"]
        return find_tool("llvm-mc", self._llc.major).output(flags, files.encode_text(assembly))
