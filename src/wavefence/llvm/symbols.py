"""Source lines from llvm-symbolizer, and readable names from llvm-cxxfilt."""

import json
import os
import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import Final

from wavefence.errors import LlvmError
from wavefence.llvm import signals
from wavefence.llvm.tools import Tool

_LONGEST_ANSWER: Final = 60.0  # seconds
_FLAGS: Final = ["--output-style=JSON", "--inlines", "--functions=none", "--no-debuginfod"]


class Symbolizer:
    """One process for one ELF file. It reads the DWARF once, and only as far as it is asked.

    The process ends with its standard input, so it does not outlive us. Raises LlvmError.
    """

    def __init__(self, tool: Tool, content: bytes) -> None:
        try:
            with signals.unwinding(), tempfile.TemporaryDirectory(prefix="wavefence-") as folder:
                path = os.path.join(folder, "code.o")
                with open(path, "wb") as file:
                    file.write(content)
                self._process = subprocess.Popen(
                    [tool.path, *_FLAGS, f"--obj={path}"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
                self.frames(0)  # after which it has the file open
        except OSError as error:
            raise LlvmError(f"cannot run {tool.path}: {error.strerror}") from None

    def frames(self, address: int) -> list[tuple[str, int, int]]:
        """The file, line and column, then those of each inlined call. Empty if the process has failed."""
        questions, answers = self._process.stdin, self._process.stdout
        assert questions is not None and answers is not None
        timer = threading.Timer(_LONGEST_ANSWER, self._process.kill)
        try:
            timer.start()
            questions.write(b"%#x\n" % address)
            questions.flush()
            found = json.loads(answers.readline())["Symbol"]
            return [(each["FileName"], each["Line"], each["Column"]) for each in found]
        except (OSError, ValueError, KeyError):
            return []
        finally:
            timer.cancel()

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()


def demangled(tool: Tool, names: list[str]) -> dict[str, str]:
    """Raises LlvmError."""
    output = tool.output(["--no-strip-underscore"], "".join(name + "\n" for name in names).encode())
    return dict(zip(names, output.decode("utf-8", "replace").splitlines(), strict=False))
