"""Encodings into text, through libLLVM where it loads and through llvm-mc where it does not.

LLVM's disassembler crashes on some words that are no instruction, so it never runs in our process.
"""

import atexit
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from typing import IO, Final

from wavefence.errors import LlvmError
from wavefence.llvm.tools import ENVIRONMENT_VARIABLE, Result, Tool, complaint, find_tool

# After this many crashes in one request, the bytes are taken not to be code and the rest is left.
MOST_CRASHES: Final = 64
_NOP: Final = 0xBF80_0000  # s_nop, on every GPU
_NOT_LOADED: Final = 127  # the dynamic loader's exit status
_PIECE_SIZE: Final = 1 << 16
_LARGEST_BATCH: Final = 50_000  # fewer than there are different s_nops


def _nop(count: int) -> bytes:
    return (_NOP | count).to_bytes(4, "little")


class Disassembler(ABC):
    @abstractmethod
    def disassemble(self, gpu: str, features: str, encodings: list[bytes]) -> list[str]:
        """The text of each encoding; empty unless all its bytes make one instruction."""

    def knows(self, gpu: str) -> bool:
        return self.disassemble(gpu, "", [_nop(0)]) != [""]


class LibraryDisassembler(Disassembler):
    """Talks to `disassembler_worker`, and starts it again if it dies."""

    def __init__(self, library: str) -> None:
        self._library = library
        self._worker: subprocess.Popen[bytes] | None = None
        self._complaints: IO[bytes] | None = None
        atexit.register(self.close)

    def close(self) -> None:
        if self._worker is not None:
            self._worker.kill()
            with contextlib.suppress(OSError), self._worker:
                self._worker = None
        if self._complaints is not None:
            self._complaints.close()

    def _ending(self, worker: subprocess.Popen[bytes]) -> Result:
        """Of a worker that has closed its output."""
        assert self._complaints is not None
        status = worker.wait()
        self._complaints.seek(0)
        return Result(status, b"", self._complaints.read().decode("utf-8", "replace"))

    def _start(self) -> subprocess.Popen[bytes]:
        script = os.path.join(os.path.dirname(__file__), "disassembler_worker.py")
        command = [sys.executable, "-I", "-S", script, self._library]
        try:
            self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
            return subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._complaints
            )
        except OSError as error:
            raise LlvmError(f"cannot start a process for LLVM's disassembler: {error.strerror}") from None

    def _ask(self, gpu: str, features: str, encodings: list[bytes], flushes: bool) -> list[str]:
        """The answers that came before the worker died, if it did."""
        if self._worker is None:
            self._worker = self._start()
        requests, answers = self._worker.stdin, self._worker.stdout
        assert requests is not None and answers is not None
        pieces: list[bytes] = []
        missing = len(encodings)
        try:
            with contextlib.suppress(BrokenPipeError):
                requests.write(
                    f"{gpu} {features} {flushes:d} {' '.join(map(bytes.hex, encodings))}\n".encode()
                )
                requests.flush()
            while missing and (piece := os.read(answers.fileno(), _PIECE_SIZE)):
                pieces.append(piece)
                missing -= piece.count(b"\n")
            if missing:
                self._ending(self._worker).require_memory("LLVM's disassembler")
        finally:
            if missing:
                self.close()
        return list(map(str.strip, b"".join(pieces).decode("ascii", "replace").split("\n")[:-1]))

    def disassemble(self, gpu: str, features: str, encodings: list[bytes]) -> list[str]:
        texts = self._ask(gpu, features, encodings, False)
        for _ in range(MOST_CRASHES):
            if len(texts) >= len(encodings):
                break
            texts += self._ask(gpu, features, encodings[len(texts) :], True) + [
                ""
            ]  # for the one that crashed
        return texts[: len(encodings)] + [""] * (len(encodings) - len(texts))


class ToolDisassembler(Disassembler):
    """Runs llvm-mc for each request, with a marker after each encoding to keep the answers apart."""

    def __init__(self, tool: Tool) -> None:
        self._tool = tool

    def _ask(self, gpu: str, features: str, encodings: list[bytes]) -> list[str] | None:
        """None if llvm-mc crashed."""
        present = {
            encoding[start : start + 4] for encoding in encodings for start in range(0, len(encoding), 4)
        }
        count = next(count for count in range(0xFFFF, 0xFF, -1) if _nop(count) not in present)
        marker = "[0x" + _nop(count).hex(" ").replace(" ", " 0x") + "]\n"
        request = (
            marker.join(["[0x" + each.hex(" ").replace(" ", " 0x") + "]\n" for each in encodings]) + marker
        )
        arguments = ["--disassemble", "-triple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", f"-mattr={features}"]
        result = self._tool.run(arguments, request.encode())
        result.require_memory(self._tool.name)
        if result.status == _NOT_LOADED:
            raise LlvmError(f"cannot run {self._tool.path}: {complaint(result)}")
        answers = result.stdout.decode("ascii", "replace").split(f"s_nop {count:#x}")[:-1]
        if len(answers) != len(encodings):
            return None
        refused = {
            int(line) // 2 for line in re.findall(r"<stdin>:(\d+):\d+: warning: invalid", result.stderr)
        }
        texts = [answer.strip().removeprefix(".text").strip() for answer in answers]
        return ["" if index in refused or "\n" in text else text for index, text in enumerate(texts)]

    def disassemble(self, gpu: str, features: str, encodings: list[bytes]) -> list[str]:
        texts: list[str] = []
        size = _LARGEST_BATCH // 5  # an encoding has up to five words
        crashes = 0
        while len(texts) < len(encodings) and crashes < MOST_CRASHES:
            batch = encodings[len(texts) : len(texts) + size]
            answers = self._ask(gpu, features, batch)
            if answers is None and len(batch) > 1:
                size = len(batch) // 2
            elif answers is None:
                texts.append("")
                crashes += 1
                size = 256
            else:
                texts += answers
        return texts + [""] * (len(encodings) - len(texts))


def _newest_tool() -> Tool:
    try:
        return find_tool("llvm-mc")
    except LlvmError as error:
        with contextlib.suppress(LlvmError):
            return find_tool("llvm-objdump")  # it leads to the library
        raise error from None


def _choose() -> Disassembler:
    library = _newest_tool().shared_library()
    if library and sys.executable:
        disassembler = LibraryDisassembler(library)
        with contextlib.suppress(LlvmError):
            if disassembler.knows("gfx900"):
                return disassembler
    return ToolDisassembler(find_tool("llvm-mc"))


_chosen: Final[dict[tuple[int, str], Disassembler]] = {}


def find_disassembler() -> Disassembler:
    """One for each process, since a fork must not share its parent's pipes. Raises LlvmError."""
    key = (os.getpid(), os.environ.get(ENVIRONMENT_VARIABLE, ""))
    if key not in _chosen:
        _chosen[key] = _choose()
    return _chosen[key]
