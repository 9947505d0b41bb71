"""Running llc 22 with the user's flags, several times over, so that it reads as one run."""

import re
import sys
from typing import Final

from wavefence.errors import LlvmError, UsageError
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.passes.registry import PASS_NAMES
from wavefence.llvm.tools import Result, Tool, complaint, find_tool

LLVM_MAJOR: Final = 22  # MIR is not stable between versions
_NOT_PASSED_ON: Final = frozenset({
    "o", "x", "filetype", "compat", "tighten", "enable-ipra",
    "start-before", "start-after", "stop-before", "stop-after",
})  # fmt: skip
_PASS_LIST: Final = "Pass Arguments: "


class LlcFailure(Exception):
    """llc refused the user's input or flags, and has said why."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status if status > 0 else 128 - status


class LlcRunner:
    def __init__(self, arguments: LlcArguments) -> None:
        self.tool: Tool = find_tool("llc", LLVM_MAJOR)
        self._flags = [word for name, word in arguments.spellings if name not in _NOT_PASSED_ON]
        # Allocation across calls needs each callee to be finished before its caller is begun.
        self._flags.append("-enable-ipra=0")
        self._said: set[str] = set()

    def run(self, flags: list[str], stdin: bytes) -> bytes:
        return self._output(self._start(flags, stdin))

    def run_on_our_mir(self, flags: list[str], mir: bytes) -> bytes:
        result = self._start(["-x=mir", *flags], mir)
        if result.status and re.search(r"^error: <stdin>:\d+:\d+: ", result.stderr, re.MULTILINE):
            reason = complaint(result).split(": ", 2)[2]
            raise LlvmError(f"llc {LLVM_MAJOR} cannot read this code back as MIR: {reason}")
        return self._output(result)

    def run_short_of_our_passes(self, flags: list[str], stdin: bytes) -> bytes:
        """For a stop that llc may never come to, in which case it goes on to the end."""
        result = self._start([*flags, "-debug-pass=Arguments"], stdin)
        lines = result.stderr.splitlines(keepends=True)
        ran = " ".join([line for line in lines if line.startswith(_PASS_LIST)]).split()
        if any(f"-{name}" in ran for name in PASS_NAMES):
            stop = next(flag for flag in flags if flag.startswith("-stop-"))
            raise UsageError(f"{stop}: llc's pipeline has no such place")
        result.stderr = "".join([line for line in lines if not line.startswith(_PASS_LIST)])
        return self._output(result)

    def _start(self, flags: list[str], stdin: bytes) -> Result:
        return self.tool.run([*self._flags, *flags, "-o", "-"], stdin, timeout=None)

    def _output(self, result: Result) -> bytes:
        # Each run repeats the warnings about the command line.
        lines = result.stderr.splitlines(keepends=True)
        sys.stderr.writelines([line for line in lines if result.status or line not in self._said])
        self._said.update(lines)
        if result.status and not lines:  # or it has said why itself
            result.require_memory(self.tool.name)
        if result.status:
            raise LlcFailure(result.status)
        return result.stdout
