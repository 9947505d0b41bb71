"""Picks the command, and turns errors into one line and an exit status."""

import gc
import os
import sys
from importlib import import_module

from wavefence.errors import FixError, InputError, InputErrors, UncheckedError, WavefenceError, did_you_mean

_COMMANDS = {
    "check": "report faults in assembly, MIR, code objects, libraries and folders",
    "fix": "repair assembly or MIR",
    "llc": "stand in for llc on MIR and LLVM IR",
}
BAD_USAGE_OR_INPUT = 2
_ERROR_STATUSES: dict[type, int] = {FixError: 1, UncheckedError: 3}
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def _usage() -> str:
    commands = "".join(f"\n  {name:9}{summary}" for name, summary in _COMMANDS.items())
    return f"usage: wavefence COMMAND [--help] ...\n       wavefence --version\n\ncommands:{commands}"


def _dispatch(words: list[str]) -> int:
    # `--compat` may also stand before the command.
    leading = [word for word in words[:1] if word.startswith("--compat=")]
    command, *rest = words[len(leading) :] or [""]
    if command in _COMMANDS:
        return int(import_module("wavefence.cli." + command).main(leading + rest))
    if command in ("-h", "--help", "help"):
        print(_usage())
        return 0
    if command:
        raise WavefenceError(f"unknown command '{command}'{did_you_mean(command, list(_COMMANDS))}")
    print(_usage(), file=sys.stderr)
    return BAD_USAGE_OR_INPUT


def error_line(error: WavefenceError) -> str:
    if isinstance(error, InputErrors):
        return "\n".join([error_line(each) for each in error.errors])
    if isinstance(error, InputError) and error.file:
        return f"{error.place}: error: {error.message}"
    return f"wavefence: error: {error}"


def main(words: list[str] | None = None) -> int:
    try:
        status = _dispatch(sys.argv[1:] if words is None else words)
        sys.stdout.flush()
    except WavefenceError as error:
        print(error_line(error), file=sys.stderr)
        return _ERROR_STATUSES.get(type(error), BAD_USAGE_OR_INPUT)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    return status


def run() -> None:
    """The program's entry point."""
    # Nearly all that we allocate lives until its file is done, so the cycle collector is run by
    # hand between files, and the heap is left to the operating system at the end.
    gc.disable()
    status = main()
    sys.stderr.flush()
    os._exit(status)
