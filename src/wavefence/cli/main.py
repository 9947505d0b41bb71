"""Picks the command, and turns errors into one line and an exit status."""

import gc
import io
import os
import signal
import sys

from wavefence import __version__
from wavefence.api.session import current_session
from wavefence.errors import (
    FixError,
    InputError,
    InputErrors,
    UncheckedError,
    UsageError,
    WavefenceError,
    describe_crash,
    did_you_mean,
)
from wavefence.lazy import load
from wavefence.llvm import signals
from wavefence.report.terminal import printable

_COMMANDS = {
    "check": "report faults in assembly, MIR, code objects, libraries and folders",
    "fix": "repair assembly or MIR",
    "explain": "show what is in flight at a line, and why a wait is or is not needed",
    "rules": "list the rules, their GPUs and their sources",
    "lsp": "serve an editor, by the Language Server Protocol",
    "llc": "stand in for llc on MIR and LLVM IR",
}
_BAD_USAGE_OR_INPUT = 2
_ERROR_STATUSES: dict[type, int] = {FixError: 1, UncheckedError: 3}
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def _usage() -> str:
    commands = "".join(f"\n  {name:9}{summary}" for name, summary in _COMMANDS.items())
    forms = "wavefence COMMAND [--help] ...\n       wavefence --version | --cmake-dir"
    return f"usage: {forms}\n\ncommands:{commands}"


def _version() -> str:
    import platform
    from importlib.machinery import EXTENSION_SUFFIXES

    from wavefence.ir import instruction
    from wavefence.llvm.tools import describe_llvm

    is_compiled = instruction.__file__.endswith(tuple(EXTENSION_SUFFIXES))
    build = "compiled with mypyc" if is_compiled else "pure Python, not compiled"
    return f"wavefence {__version__} ({build}; Python {platform.python_version()})\n{describe_llvm()}"


def _dispatch(words: list[str]) -> int:
    # `--compat` may also stand before the command.
    leading = words[:2] if words[:1] == ["--compat"] else [w for w in words[:1] if w.startswith("--compat=")]
    command, *rest = words[len(leading) :] or [""]
    if command == "fix":  # it also assembles its edits, in a temporary folder
        with signals.unwinding():
            return int(load("cli.fix", "main")(leading + rest))
    if command in _COMMANDS:
        return int(load("cli." + command, "main")(leading + rest))
    if command == "help" and rest:
        return _dispatch([rest[0], "--help"])
    if command in ("-h", "--help", "help"):
        print(_usage())
        return 0
    if command in ("--version", "-V"):
        print(_version())
        return 0
    if command == "--cmake-dir":
        print(os.path.join(os.path.dirname(os.path.dirname(__file__)), "integrations", "cmake"))
        return 0
    if command.startswith("-") and not _COMMANDS.keys().isdisjoint(rest):
        raise UsageError(f"'{command}' must come after the command")
    if command:
        choices = [*_COMMANDS, "--version", "--cmake-dir", "--help"]
        raise UsageError(f"unknown command '{command}'{did_you_mean(command, choices)}")
    print(_usage(), file=sys.stderr)
    return _BAD_USAGE_OR_INPUT


def _error_line(error: WavefenceError) -> str:
    if isinstance(error, InputErrors):
        return "\n".join([_error_line(each) for each in error.errors])
    place, message = (
        (error.place, error.message)
        if isinstance(error, InputError) and error.file
        else ("wavefence", str(error))
    )
    return f"{printable(place)}: error: " + "\n".join(map(printable, message.split("\n")))


def _own_words() -> list[str]:
    """Through a link named `llc`, `llc-22` or `wavefence-llc`, the command is `llc`."""
    name = os.path.basename(sys.argv[0]).removesuffix(".exe")
    return ["llc"] * ("llc" in name.split("-")) + sys.argv[1:]


def main(words: list[str] | None = None) -> int:
    try:
        status = _dispatch(_own_words() if words is None else words)
        sys.stdout.flush()
    except WavefenceError as error:
        print(_error_line(error), file=sys.stderr)
        return _ERROR_STATUSES.get(type(error), _BAD_USAGE_OR_INPUT)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    except OSError as error:  # such as a full disk behind standard output
        place = f"{error.filename}: " if error.filename else ""
        print(printable(f"wavefence: error: {place}{error.strerror or error}"), file=sys.stderr)
        return _BAD_USAGE_OR_INPUT
    return status


def run() -> None:
    """The program's entry point.

    Nearly all that we allocate stays in use until the context is replaced, so the cycle collector runs only
    then, and at the end the heap is left to the operating system.
    """
    gc.disable()
    signals.own_process()
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by whoever started us
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = main()
    except signals.Terminated as ending:  # all is cleaned up, so the signal may now take its course
        current_session().end()
        signal.signal(ending.number, signal.SIG_DFL)
        signal.raise_signal(ending.number)
        raise
    except Exception as error:  # Python would exit with 1, which means that faults were found
        print(printable(f"wavefence: error: {describe_crash(error)}"), file=sys.stderr)
        status = _BAD_USAGE_OR_INPUT
    current_session().end()
    sys.stderr.flush()
    os._exit(status)
