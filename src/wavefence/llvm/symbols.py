"""Source lines from llvm-symbolizer, and readable names from llvm-cxxfilt."""

import json
import os
import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import Final

from wavefence.context import Context
from wavefence.errors import LlvmError
from wavefence.llvm import signals
from wavefence.llvm.tools import ENVIRONMENT_VARIABLE, Tool, find_tool

_LONGEST_ANSWER: Final = 60.0  # seconds
_FLAGS: Final = ["--output-style=JSON", "--inlines", "--functions=none", "--no-debuginfod"]


class _Server:
    """A tool that answers each line of its input with one line, since starting one loads all of libLLVM.

    The process ends with its standard input, so it does not outlive us. Raises LlvmError.
    """

    def __init__(self, tool: Tool, arguments: list[str]) -> None:
        try:
            self._process = subprocess.Popen(
                [tool.path, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            raise LlvmError(f"cannot run {tool.path}: {error.strerror}") from None

    def ask(self, question: str) -> bytes:
        """Empty if the process has failed."""
        questions, answers = self._process.stdin, self._process.stdout
        assert questions is not None and answers is not None
        timer = threading.Timer(_LONGEST_ANSWER, self._process.kill)
        try:
            timer.start()
            questions.write(question.encode() + b"\n")
            questions.flush()
            return answers.readline()
        except (OSError, ValueError):
            return b""
        finally:
            timer.cancel()

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError, ValueError):
            self._process.communicate()


class Symbolizer(_Server):
    """One process for one ELF file. It reads the DWARF once, and only as far as it is asked."""

    def __init__(self, tool: Tool, content: bytes) -> None:
        try:
            with signals.unwinding(), tempfile.TemporaryDirectory(prefix="wavefence-") as folder:
                path = os.path.join(folder, "code.o")
                with open(path, "wb") as file:
                    file.write(content)
                super().__init__(tool, [*_FLAGS, f"--obj={path}"])
                self.frames(0)  # after which it has the file open
        except OSError as error:
            raise LlvmError(f"cannot run {tool.path}: {error.strerror}") from None

    def frames(self, address: int) -> list[tuple[str, int, int]]:
        """The file, line and column, then those of each inlined call. Empty if the process has failed."""
        try:
            found = json.loads(self.ask(hex(address)))["Symbol"]
            return [(each["FileName"], each["Line"], each["Column"]) for each in found]
        except (ValueError, KeyError):
            return []


class _Demanglers:
    def __init__(self) -> None:
        self.running: dict[str, _Server] = {}  # by the LLVM that the environment names

    def close(self) -> None:
        while self.running:
            self.running.popitem()[1].close()


def demangled(name: str, context: Context) -> str:
    """One llvm-cxxfilt serves the whole context. Raises LlvmError."""
    demanglers, installation = context.get(_Demanglers), os.environ.get(ENVIRONMENT_VARIABLE, "")
    if installation not in demanglers.running:
        demanglers.running[installation] = _Server(find_tool("llvm-cxxfilt"), ["--no-strip-underscore"])
        context.on_close(demanglers.close)
    answer = demanglers.running[installation].ask(name)
    if not answer:
        demanglers.close()
        raise LlvmError("llvm-cxxfilt failed")
    return answer.decode("utf-8", "replace").rstrip("\r\n")
