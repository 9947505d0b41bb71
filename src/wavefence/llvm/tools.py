"""Finding an LLVM installation and running its tools. Heavy modules are imported on first use."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

from wavefence.errors import LlvmError, tells_of_no_memory

if TYPE_CHECKING:
    from subprocess import Popen

ENVIRONMENT_VARIABLE: Final = "WAVEFENCE_LLVM"
DEFAULT_TIMEOUT: Final = 600.0  # seconds
_MAX_STDERR: Final = 1 << 18  # bytes
_LINKAGE_SIZE: Final = 1 << 20  # an ELF program names its libraries within its first bytes
_KILLED: Final = 9
HOW_TO_GET: Final = (
    "install LLVM 22 (apt install llvm-22, brew install llvm@22, or conda install llvm-tools=22), "
    f"or set {ENVIRONMENT_VARIABLE} to its bin folder"
)
# Where ROCm and the versioned packages of Debian, Fedora, Gentoo, FreeBSD and Homebrew put their tools.
INSTALL_PATTERNS = [
    "/opt/rocm*/llvm/bin",
    "/usr/lib/llvm-*/bin",
    "/usr/lib*/llvm[0-9]*/bin",
    "/usr/lib/llvm/*/bin",
    "/usr/local/llvm*/bin",
    "/usr/local/opt/llvm*/bin",
    "/opt/homebrew/opt/llvm*/bin",
]


class Result:
    """A tool's exit status and output. A negative status is the signal that ended it."""

    def __init__(self, status: int, stdout: bytes, stderr: str) -> None:
        self.status = status
        self.stdout = stdout
        self.stderr = stderr

    def require_memory(self, name: str) -> None:
        """Raises LlvmError if the tool ran out of memory, so that its input is not blamed."""
        if self.status == -_KILLED:
            raise LlvmError(f"{name} was killed, as happens when there is not enough memory")
        if self.status and tells_of_no_memory(self.stderr):
            raise LlvmError(f"there is not enough memory to run {name}")


def _limit(process: int, memory: int, output: int) -> None:
    if sys.platform == "linux":  # the only one with prlimit
        import resource

        wanted = {resource.RLIMIT_DATA: memory, resource.RLIMIT_FSIZE: output, resource.RLIMIT_CORE: 0}
        for kind, limit in wanted.items():
            soft, hard = resource.getrlimit(kind)
            with contextlib.suppress(ProcessLookupError, PermissionError):  # it may be done already
                resource.prlimit(process, kind, (limit if soft < 0 else min(limit, soft), hard))


def file_argument(path: str) -> str:
    """The path, spelled so that a tool takes it neither for an option nor for a response file."""
    return os.path.join(os.curdir, path) if path.startswith(("-", "@")) else path


class Tool:
    """One LLVM program, such as llc."""

    def __init__(self, name: str, path: str) -> None:
        self.name = name
        self.path = path
        self._version: str | None = None

    @contextlib.contextmanager
    def _started(
        self, arguments: list[str], streams: int, cwd: str | None = None
    ) -> Iterator["Popen[bytes]"]:
        """A process that does not outlive the block. `streams` is for its standard input and output."""
        from subprocess import PIPE, Popen

        from wavefence.llvm import signals

        command = [self.path, *arguments]
        with signals.unwinding(), contextlib.ExitStack() as cleanup:
            with signals.deferred():
                try:
                    process = Popen(command, stdin=streams, stdout=streams, stderr=PIPE, cwd=cwd)
                except OSError as error:
                    raise LlvmError(f"cannot run {self.path}: {error.strerror}") from None
                cleanup.enter_context(process)
                cleanup.callback(process.kill)
            yield process

    def run(
        self,
        arguments: list[str],
        stdin: bytes = b"",
        *,
        cwd: str | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Result:
        """Run it, whatever its exit status. Put file names through `file_argument`."""
        from subprocess import PIPE, TimeoutExpired

        with self._started(arguments, PIPE, cwd) as process:
            try:
                output, stderr = process.communicate(stdin, timeout)
            except TimeoutExpired:
                raise LlvmError(f"{self.name} did not finish in {timeout:g} seconds") from None
        return Result(process.returncode, output, stderr.decode("utf-8", "replace"))

    def run_bounded(self, arguments: list[str], timeout: float, memory: int, output: int) -> Result:
        """Runs it on input that may expand without end, and drops its standard output.

        It is stopped after too much error output and, on Linux, at `memory` bytes of data or `output` bytes
        in any file.
        """
        import threading
        from subprocess import DEVNULL

        with self._started(arguments, DEVNULL) as process:
            timed_out = threading.Event()

            def stop() -> None:
                timed_out.set()
                process.kill()

            timer = threading.Timer(timeout, stop)
            try:
                timer.start()
                _limit(process.pid, memory, output)
                stderr = process.stderr.read(_MAX_STDERR) if process.stderr else b""
                if len(stderr) < _MAX_STDERR and process.wait() == -_KILLED:
                    if timed_out.is_set():
                        raise LlvmError(f"{self.name} was stopped; it may run for {timeout:g} seconds")
                    Result(-_KILLED, b"", "").require_memory(self.name)
            finally:
                timer.cancel()
        return Result(process.returncode, b"", stderr.decode("utf-8", "replace"))

    def output(self, arguments: list[str], stdin: bytes = b"") -> bytes:
        """Its standard output. A failure raises LlvmError with the tool's first error."""
        result = self.run(arguments, stdin)
        result.require_memory(self.name)
        if result.status:
            raise LlvmError(f"{self.name} failed: {complaint(result)}")
        return result.stdout

    @property
    def version(self) -> str:
        """Such as "22.1.8", or empty if the tool does not say."""
        if self._version is None:
            try:
                banner = self.run(["--version"], timeout=30).stdout.decode("utf-8", "replace")
            except LlvmError:
                banner = ""
            found = re.search(r"(?:version|LLD) (\d+(?:\.\d+)+)", banner)
            self._version = found[1] if found else ""
        return self._version

    @property
    def major(self) -> int:
        """The major version, or 0. A folder such as llvm-22/bin says it without a process being started."""
        named = re.search(r"/llvm[-@/]?(\d\d)/bin/[^/]+$", os.path.realpath(self.path))
        return int(named[1] if named else self.version.partition(".")[0] or 0)

    def shared_library(self) -> str:
        """This installation's libLLVM, as a path or a name for ctypes. Empty if it was built without one."""
        from glob import escape, glob

        prefix = escape(os.path.dirname(os.path.dirname(os.path.realpath(self.path))))
        linked = self._linked_library()
        for name in [linked] if linked else ["libLLVM.so*", "libLLVM-[0-9]*.so*", "libLLVM.dylib"]:
            for path in sorted(glob(os.path.join(prefix, "lib*", name))):
                if os.path.isfile(path):
                    return os.path.realpath(path)
        return linked  # Debian keeps it among the system's libraries, where the loader finds it

    def _linked_library(self) -> str:
        """The name under which the tool loads libLLVM, if it does. A prefix may hold several versions."""
        try:
            with open(self.path, "rb") as program:
                found = re.search(rb"\0(libLLVM(?:-[\w.]+)?\.so[\w.]*)\0", program.read(_LINKAGE_SIZE))
        except OSError:
            return ""
        return found[1].decode() if found else ""


def complaint(result: Result) -> str:
    """The line of a failed run that best says what went wrong."""
    lines = [line for line in result.stderr.splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower()]
    ending = f"signal {-result.status}" if result.status < 0 else f"exit status {result.status}"
    return (errors or lines or [ending])[0].strip()


def _folders() -> list[str]:
    from glob import glob

    chosen = os.environ.get(ENVIRONMENT_VARIABLE)
    if chosen:
        return [chosen]
    folders = [folder for folder in os.environ.get("PATH", "").split(os.pathsep) if folder]
    if os.environ.get("ROCM_PATH"):
        folders.append(os.path.join(os.environ["ROCM_PATH"], "llvm", "bin"))
    return folders + [folder for pattern in INSTALL_PATTERNS for folder in sorted(glob(pattern))]


def _candidates(name: str) -> list[Tool]:
    """Every distinct `name` and `name-NN` that can be run, in the order of the search."""
    found: dict[str, Tool] = {}
    for folder in dict.fromkeys(_folders()):
        try:
            entries = sorted(entry for entry in os.listdir(folder) if entry.startswith(name))
        except OSError:
            continue
        for entry in entries:
            path = os.path.abspath(os.path.join(folder, entry))
            is_named = re.fullmatch(r"(-\d+)?(\.exe)?", entry[len(name) :])
            if is_named and os.path.isfile(path) and os.access(path, os.X_OK):
                found.setdefault(os.path.realpath(path), Tool(name, path))
    return list(found.values())


def find_tool(name: str, *majors: int) -> Tool:
    """The newest `name` at hand or, given `majors`, one of the first that is there. Raises LlvmError."""
    candidates = _candidates(name)
    if not majors and candidates:
        return candidates[0] if len(candidates) == 1 else max(candidates, key=lambda tool: tool.major)
    for major in majors:
        for tool in candidates:
            if tool.major == major:
                return tool
    chosen = os.environ.get(ENVIRONMENT_VARIABLE)
    if candidates:
        newest = max(candidates, key=lambda tool: tool.major)
        problem = f"{newest.path} is version {newest.version or 'unknown'}"
    else:
        problem = f"{ENVIRONMENT_VARIABLE}={chosen} has none" if chosen else "none was found"
    wanted = f"LLVM {' or '.join(map(str, sorted(majors)))}".strip()
    advice = HOW_TO_GET if min(majors, default=22) <= 22 else f"set {ENVIRONMENT_VARIABLE} to its bin folder"
    raise LlvmError(f"this needs {name} from {wanted}, but {problem}; {advice}")


def describe_llvm() -> str:
    """One line for `--version`: the LLVM that would be used."""
    for name in ("llc", "llvm-mc", "llvm-objdump"):
        try:
            tool = find_tool(name)
        except LlvmError:
            continue
        folder = os.path.dirname(os.path.realpath(tool.path))
        return f"LLVM {tool.version or 'of unknown version'} in {folder}"
    return "LLVM not found"
