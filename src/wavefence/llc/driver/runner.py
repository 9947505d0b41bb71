"""Choosing an llc for the input, and running it."""

import re
import sys
from itertools import takewhile
from typing import Final

from wavefence.errors import LlvmError, UsageError, did_you_mean
from wavefence.isa.target import STRICT_GPU, get_target, is_in_llvm22
from wavefence.llc.driver import dumps
from wavefence.llc.driver.arguments import LlcArguments, LlcFailure
from wavefence.llc.passes.base import PASS_NAMES
from wavefence.llvm.tools import Result, Tool, complaint, find_tool

_LLVM_MAJORS: Final = (22, 23)  # MIR is not stable between versions
_NOT_PASSED_ON: Final = frozenset({
    "o", "x", "filetype", "compat", "tighten", "enable-ipra", "run-pass", "passes",
    "start-before", "start-after", "stop-before", "stop-after",
})  # fmt: skip
_PASS_LIST: Final = "Pass Arguments: "
_UNKNOWN_PASS: Final = r"run-pass (\S+) is not registered|unknown (?:\w+ )*?pass(?: name)? '(.*?)'"
_GPU_ATTRIBUTE: Final = rb'"target-cpu"="(gfx[\w-]+)"'
_LLVM23_TRIPLE: Final = rb'target triple *= *"amdgpu'


def _outside_comments(pattern: bytes, source: bytes) -> list[re.Match[bytes]]:
    matches = re.finditer(pattern, source)
    starts = [(each, source.rfind(b"\n", 0, each.start()) + 1) for each in matches]
    return [each for each, start in starts if not re.match(rb"\s*[;#]", source[start : each.start()])]


def find_llc(arguments: LlcArguments, source: bytes) -> Tool:
    """That of `--compat` if it is there, or else the oldest that knows the GPUs and the triple.

    An llc that lacks a GPU only warns, and then crashes or compiles for another.
    """
    gpus = {each[1].decode() for each in _outside_comments(_GPU_ATTRIBUTE, source)}
    gpus.update(filter(None, [arguments.get("mcpu")]))
    for gpu in sorted(gpus):
        get_target(gpu).require_known()
    if STRICT_GPU in gpus:
        raise UsageError(
            f"neither llc 22 nor llc 23 has {STRICT_GPU}, so only wavefence's own passes can run for it"
        )
    if arguments.triple:
        has_new_triple = arguments.triple.startswith("amdgpu")
    else:
        has_new_triple = bool(_outside_comments(_LLVM23_TRIPLE, source))
    majors = [23] if has_new_triple or not all(map(is_in_llvm22, gpus)) else list(_LLVM_MAJORS)
    return find_tool("llc", *sorted(majors, key=lambda major: major != arguments.llvm_version))


class LlcRunner:
    """Runs llc several times with the user's flags, and prints its messages as if it had run once."""

    def __init__(self, arguments: LlcArguments, source: bytes) -> None:
        self._tool = find_llc(arguments, source)
        self.major = self._tool.major
        self._flags = [word for name, word in arguments.spellings if name not in _NOT_PASSED_ON]
        # Interprocedural allocation needs each callee finished before its caller, which a split prevents.
        self._flags.append("-enable-ipra=0")
        self._printed: set[str] = set()

    def run(self, flags: list[str], stdin: bytes, is_repeat: bool = False) -> bytes:
        result = self._start(flags, stdin)
        return result.stdout if is_repeat and not result.status else self._output(result)

    def run_on_our_mir(self, flags: list[str], mir: bytes) -> bytes:
        result = self._start(["-x=mir", *flags], mir)
        if result.status and re.search(r"^error: <stdin>:\d+:\d+: ", result.stderr, re.MULTILINE):
            reason = complaint(result).split(": ", 2)[2]
            raise LlvmError(f"llc {self.major} cannot read this code back as MIR: {reason}")
        return self._output(result)

    def run_to_early_stop(self, flags: list[str], stdin: bytes) -> bytes:
        """Run to a stop before our first pass. If llc has no such stop it runs our passes: an error."""
        result = self._start([*flags, "-debug-pass=Arguments"], stdin)
        lines = result.stderr.splitlines(keepends=True)
        ran = " ".join([line for line in lines if line.startswith(_PASS_LIST)]).split()
        if any(f"-{name}" in ran for name in PASS_NAMES):
            stop = next(flag for flag in flags if flag.startswith("-stop-"))
            raise UsageError(f"{stop}: llc's pipeline has no such place")
        result.stderr = "".join([line for line in lines if not line.startswith(_PASS_LIST)])
        return self._output(result)

    def _start(self, flags: list[str], stdin: bytes) -> Result:
        return self._tool.run([*self._flags, *flags, "-o", "-"], stdin, timeout=None)

    def _output(self, result: Result) -> bytes:
        if result.status and (unknown := re.search(_UNKNOWN_PASS, result.stderr)):
            name = unknown[1] or unknown[2]
            raise UsageError(f"neither wavefence nor llc has a pass '{name}'{did_you_mean(name, PASS_NAMES)}")
        # Each run repeats the warnings about the command line, which come before any dump.
        lines = result.stderr.splitlines(keepends=True)
        messages = list(takewhile(lambda line: dumps.BANNER not in line, lines))
        sys.stderr.writelines([line for line in messages if result.status or line not in self._printed])
        sys.stderr.writelines(lines[len(messages) :])
        self._printed.update(messages)
        if result.status and not lines:  # a silent failure may be the memory limit
            result.require_memory(self._tool.name)
        if result.status:
            raise LlcFailure(result.status)
        return result.stdout
