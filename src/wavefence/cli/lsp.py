"""`wavefence lsp`."""

import argparse
import gc
import signal
from importlib.util import find_spec

from wavefence.api.checking import Checker
from wavefence.api.explaining import Explanation
from wavefence.cli import explain, options
from wavefence.cli.checkers import Checkers
from wavefence.cli.settings import Settings
from wavefence.errors import UsageError
from wavefence.formats.load import Unit
from wavefence.report.terminal import Style


def _parse(words: list[str]) -> argparse.Namespace:
    description = "Serve an editor on standard input and output, by the Language Server Protocol."
    parser = options.Parser("lsp", description, "", "", nargs="?")
    options.add_reading_options(parser)
    options.add_selecting_options(parser)
    options.add_filtering_options(parser)
    parser.add_argument("--strict", action="store_true", help="fixing a whole file repairs warnings too")
    parser.add_argument("--stdio", action="store_true", help="the only transport; some editors pass this")
    if {"-h", "--help"}.intersection(words):  # without an operand, which `Parser` would list
        print(argparse.ArgumentParser.format_help(parser), end="")
        raise SystemExit(0)
    arguments = parser.parse(words)
    for operand in arguments.operands:
        raise UsageError(f"wavefence lsp takes its files from the editor, so not '{operand}'")
    return arguments


def _layout(explanation: Explanation) -> list[str]:
    return explain.explanation_lines(explanation, Style())


def main(words: list[str]) -> int:
    arguments = _parse(words)

    def configure(path: str) -> tuple[Checker, bool]:
        """Settings are read anew each time, so that a change of them needs no restart."""
        return Checkers(Settings(arguments)).for_unit(Unit(path))

    # A wrong option ends the command. Wrong settings are shown in the editor, where they can be mended.
    alone = argparse.Namespace(**vars(arguments) | {"no_config": True})
    Checkers(Settings(alone)).for_unit(Unit(""))
    if find_spec("pygls") is None:
        raise UsageError("the language server needs pygls: install wavefence[lsp], or pip install pygls")
    from wavefence.lsp.server import Server

    gc.enable()  # unlike the other commands, this one runs for days
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would wait for the thread that reads the input
    return Server(configure, _layout).serve()
