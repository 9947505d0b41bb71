"""Encodings into text, through libLLVM where it loads and through llvm-mc where it does not.

LLVM's disassembler crashes on some words that are no instruction, so it never runs in our process.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Final

from wavefence.context import Context
from wavefence.errors import LlvmError
from wavefence.llvm.tools import ENVIRONMENT_VARIABLE, Result, Tool, complaint, find_tool

# After this many crashes in one request, the bytes are taken not to be code and the rest is left.
MAX_CRASHES: Final = 64
_NOP: Final = 0xBF80_0000  # s_nop, on every GPU
_NOT_LOADED: Final = 127  # the dynamic loader's exit status
_PIECE_SIZE: Final = 1 << 16
_LARGEST_BATCH: Final = 50_000  # fewer than there are different s_nops


def _nop(count: int) -> bytes:
    return (_NOP | count).to_bytes(4, "little")


class Disassembler(ABC):
    def starts_a_process_each_time(self) -> bool:
        return False

    @abstractmethod
    def disassemble(self, gpu: str, features: str, encodings: list[bytes]) -> list[str]:
        """The text of each encoding, or "" if its bytes are not exactly one instruction."""

    def knows(self, gpu: str) -> bool:
        return self.disassemble(gpu, "", [_nop(0)]) != [""]


class _Worker:
    """One process that runs `disassembler_worker`."""

    def __init__(self, library: str) -> None:
        self.parent = os.getpid()
        script = os.path.join(os.path.dirname(__file__), "disassembler_worker.py")
        command = [sys.executable, "-I", "-S", script, library]
        try:
            self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr
            )
        except OSError as error:
            raise LlvmError(f"cannot start a process for LLVM's disassembler: {error.strerror}") from None

    def close(self) -> None:
        """Ends the process. In a forked child it only closes the child's copies of the pipes."""
        if self.parent == os.getpid():
            self._process.kill()
        with contextlib.suppress(OSError), self._process, self._stderr:
            pass

    def ask(self, request: str, count: int) -> list[str]:
        """Up to `count` lines of answer: fewer only if the process has died."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None and answers is not None
        with contextlib.suppress(BrokenPipeError):
            requests.write(request.encode())
            requests.flush()
        pieces: list[bytes] = []
        while count and (piece := os.read(answers.fileno(), _PIECE_SIZE)):
            pieces.append(piece)
            count -= piece.count(b"\n")
        if count:
            status = self._process.wait()
            self._stderr.seek(0)
            stderr = self._stderr.read().decode("utf-8", "replace")
            Result(status, b"", stderr).require_memory("LLVM's disassembler")
        return list(map(str.strip, b"".join(pieces).decode("ascii", "replace").split("\n")[:-1]))


class LibraryDisassembler(Disassembler):
    """Uses libLLVM in a worker process, which restarts after a crash, after `close` and after a fork."""

    def __init__(self, library: str) -> None:
        self._library = library
        self._worker: _Worker | None = None
        self._end_worker: Callable[[], object] = lambda: None

    def close(self) -> None:
        self._end_worker()
        self._worker = None

    def _running_worker(self) -> _Worker:
        if self._worker is None or self._worker.parent != os.getpid():
            self.close()
            self._worker = _Worker(self._library)
            self._end_worker = finalizer = weakref.finalize(self, self._worker.close)
            finalizer.atexit = False  # the worker ends by itself when its parent does
        return self._worker

    def _ask(self, gpu: str, features: str, encodings: list[bytes], flushes: bool) -> list[str]:
        """The answers that came before the worker died, if it did."""
        request = f"{gpu} {features} {flushes:d} {' '.join(map(bytes.hex, encodings))}\n"
        texts: list[str] = []
        try:
            texts = self._running_worker().ask(request, len(encodings))
        finally:
            if len(texts) < len(encodings):  # it is dead, or has answers left in its pipe
                self.close()
        return texts

    def disassemble(self, gpu: str, features: str, encodings: list[bytes]) -> list[str]:
        texts = self._ask(gpu, features, encodings, False)
        for _ in range(MAX_CRASHES):
            if len(texts) >= len(encodings):
                break
            # With each answer flushed, the first that is missing is the one that crashed it.
            texts += self._ask(gpu, features, encodings[len(texts) :], True) + [""]
        return texts[: len(encodings)] + [""] * (len(encodings) - len(texts))


class ToolDisassembler(Disassembler):
    """Runs llvm-mc for each request. An s_nop after each encoding separates the answers."""

    def __init__(self, tool: Tool) -> None:
        self._tool = tool

    def starts_a_process_each_time(self) -> bool:
        return True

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
        while len(texts) < len(encodings) and crashes < MAX_CRASHES:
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


def _choose(context: Context) -> Disassembler:
    library = _newest_tool().shared_library()
    if library and sys.executable:
        disassembler = LibraryDisassembler(library)
        # The reference is weak, so that the worker also ends once the context has dropped its caches.
        closer = weakref.WeakMethod(disassembler.close)
        context.on_close(lambda: (close := closer()) and close())
        with contextlib.suppress(LlvmError):
            if disassembler.knows("gfx900"):
                return disassembler
    return ToolDisassembler(find_tool("llvm-mc"))


def _by_installation() -> dict[str, Disassembler]:
    return {}


def find_disassembler(context: Context) -> Disassembler:
    """The context's disassembler for the LLVM that the environment names. Raises LlvmError."""
    chosen = context.get(_by_installation)
    installation = os.environ.get(ENVIRONMENT_VARIABLE, "")
    if installation not in chosen:
        chosen[installation] = _choose(context)
    return chosen[installation]
