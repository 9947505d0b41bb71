"""The options that the commands on assembly share."""

import argparse
from typing import NoReturn

from wavefence.errors import UsageError
from wavefence.formats.program import ReadOptions


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        super().__init__(
            prog=f"wavefence {command}",
            description=description,
            # Asking the terminal for its width would import shutil on every run.
            formatter_class=lambda prog: argparse.HelpFormatter(prog, width=100),
        )
        self.add_argument("--compat", choices=["llvm22"], help="apply just LLVM 22's rules, bugs included")

    def add_reading_options(self) -> None:
        self.add_argument(
            "--mcpu", "-mcpu", default="", metavar="GPU", help="the GPU, if the file names none"
        )
        self.add_argument("--mattr", "-mattr", default="", metavar="+A,-B", help="features, as for llvm-mc")
        self.add_argument(
            "-I", dest="folders", action="append", default=[], metavar="DIR", help="for .include"
        )
        self.add_argument(
            "--defsym", "-defsym", action="append", default=[], metavar="NAME=N", help="set a symbol"
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _symbol(definition: str) -> tuple[str, int]:
    name, _, value = definition.partition("=")
    try:
        return name, int(value, 0)
    except ValueError:
        raise UsageError(f"--defsym takes NAME=NUMBER, not '{definition}'") from None


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    symbols = tuple(_symbol(definition) for definition in arguments.defsym)
    return ReadOptions(
        arguments.mcpu, arguments.mattr, tuple(arguments.folders), symbols, bool(arguments.compat)
    )
