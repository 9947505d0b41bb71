"""A command's arguments, declared as for argparse.

Importing argparse and setting it up would take a tenth of a small check, so it only writes the help.
"""

import os
import sys
from types import SimpleNamespace
from typing import Any, NoReturn

from wavefence.errors import UsageError, did_you_mean


class _Option:
    def __init__(self, names: tuple[str, ...], details: dict[str, Any]) -> None:
        self.names = names
        self.details = details
        self.is_flag = details.get("action") == "store_true"
        self.key: str = details.get("dest") or names[0].lstrip("-").replace("-", "_")
        self.default = details.get("default", False if self.is_flag else None)

    def store(self, name: str, text: str, values: dict[str, Any]) -> None:
        value: object = text
        choices = self.details.get("choices")
        if choices and text not in choices:
            listed = " or ".join(", ".join(choices).rsplit(", ", 1))
            raise UsageError(f"{name} takes {listed}, not '{text}'{did_you_mean(text, choices)}")
        if self.details.get("type") is int:
            if not (text.isdecimal() and len(text) < 10):
                raise UsageError(f"{name} takes a whole number, not '{text}'")
            value = int(text)
        values[self.key] = [*values[self.key], value] if self.details.get("action") == "append" else value


class Parser:
    """A command has one kind of operand. `nargs` is "?" if it is optional, and "+" if there may be many."""

    def __init__(self, command: str, description: str, operand: str, help: str, nargs: str = "") -> None:
        self._program = f"wavefence {command}"
        self._description = description
        self._operand = operand
        self._operand_help = help
        self._nargs = nargs
        self._options: dict[str, _Option] = {}

    def add_argument(self, *names: str, **details: Any) -> None:
        self._options.update(dict.fromkeys(names, _Option(names, details)))

    def parse_args(self, words: list[str]) -> SimpleNamespace:
        """The options under their names, and the other words as `operands`."""
        values = {each.key: each.default for each in self._options.values()}
        operands: list[str] = []
        remaining = words[::-1]
        while remaining:
            word = remaining.pop()
            if word == "--":
                operands += reversed(remaining)
                break
            if self._is_operand(word):
                operands.append(word)
            elif word in ("-h", "--help"):
                self._print_help()
            else:
                self._take_option(word, remaining, values)
        if not operands and self._nargs != "?":
            raise UsageError(f"{self._operand} is missing (see {self._program} --help)")
        if len(operands) > 1 and self._nargs != "+":
            raise UsageError(f"{self._program} takes one {self._operand}, but '{operands[1]}' is a second")
        return SimpleNamespace(operands=operands, **values)

    def _is_operand(self, word: str) -> bool:
        """`-` and `-:LINE` are no options, and nor is a file such as `-a.s` that a hook or a glob names."""
        if not word.startswith("-") or word.partition(":")[0] == "-":
            return True
        return word.partition("=")[0] not in self._options and "." in word and os.path.isfile(word)

    def _take_option(self, word: str, remaining: list[str], values: dict[str, Any]) -> None:
        name, equals, text = word.partition("=")
        if name not in self._options and word[:2] in self._options:  # as in -j2
            name, equals, text = word[:2], "=", word[2:]
        option = self._options.get(name)
        if option is None:
            hint = did_you_mean(name, [each for each in self._options if each.startswith("--")])
            raise UsageError(f"unknown option '{name}'{hint or f' (see {self._program} --help)'}")
        if option.is_flag:
            if equals:
                raise UsageError(f"{name} takes no value")
            values[option.key] = True
        elif equals or (remaining and not remaining[-1].startswith("--")):
            option.store(name, text if equals else remaining.pop(), values)
        else:
            raise UsageError(f"{name} needs a value")

    def _print_help(self) -> NoReturn:
        import argparse

        parser = argparse.ArgumentParser(self._program, description=self._description)
        parser.add_argument(self._operand, nargs=self._nargs or None, help=self._operand_help)
        for option in dict.fromkeys(self._options.values()):
            parser.add_argument(*option.names, **option.details)
        parser.print_help()
        sys.exit(0)
