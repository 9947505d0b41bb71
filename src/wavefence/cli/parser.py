"""A command's arguments, declared as for argparse."""

from types import SimpleNamespace
from typing import Any, NoReturn

from wavefence.errors import UsageError, did_you_mean


class _Argument:
    def __init__(self, names: tuple[str, ...], details: dict[str, Any]) -> None:
        self.names = names
        self.details = details
        self.is_option = names[0].startswith("-")
        self.is_flag = details.get("action") == "store_true"
        self.key: str = details.get("dest") or names[0].lstrip("-").replace("-", "_")
        self.default = details.get("default", False if self.is_flag else None)

    def store(self, text: str, values: dict[str, Any]) -> None:
        """Raises ValueError if it does not take this value."""
        value = self.details.get("type", str)(text)
        if value not in self.details.get("choices", [value]):
            raise ValueError(text)
        values[self.key] = [*values[self.key], value] if self.details.get("action") == "append" else value


class Parser:
    """Setting argparse up takes a tenth of a small check, so it gets only what is not plainly spelled."""

    def __init__(self, command: str, description: str) -> None:
        self._program = f"wavefence {command}"
        self._description = description
        self._arguments: list[_Argument] = []

    def add_argument(self, *names: str, **details: Any) -> None:
        self._arguments.append(_Argument(names, details))

    def parse_args(self, words: list[str]) -> SimpleNamespace:
        try:
            return SimpleNamespace(**self._parse_plain(words))
        except (LookupError, ValueError):
            return self._parse_with_argparse(words)

    def _parse_plain(self, words: list[str]) -> dict[str, Any]:
        options = {name: each for each in self._arguments for name in each.names if each.is_option}
        values = {each.key: each.default for each in self._arguments}
        operands = []
        remaining = words[::-1]
        while remaining:
            word = remaining.pop()
            name, equals, text = word.partition("=")
            if word == "-" or not word.startswith("-"):
                operands.append(word)
            elif options[name].is_flag:
                values[options[word].key] = True
            elif equals or not remaining[-1].startswith("-"):
                options[name].store(text if equals else remaining.pop(), values)
            else:
                raise ValueError(word)
        (operand,) = [each for each in self._arguments if not each.is_option]
        if operand.details.get("nargs") == "+" and operands:
            values[operand.key] = operands
        else:
            (values[operand.key],) = operands
        return values

    def _parse_with_argparse(self, words: list[str]) -> SimpleNamespace:
        import argparse

        class Raising(argparse.ArgumentParser):
            def error(self, message: str) -> NoReturn:
                raise UsageError(f"{message} (see {self.prog} --help)")

        parser = Raising(self._program, description=self._description, allow_abbrev=False)
        for each in self._arguments:
            parser.add_argument(*each.names, **each.details)
        parse = parser.parse_known_args if "--" in words else parser.parse_known_intermixed_args
        values, unknown = parse(words)
        if unknown:
            names = [name for each in self._arguments for name in each.names if name.startswith("--")]
            raise UsageError(
                f"unknown argument '{unknown[0]}'{did_you_mean(unknown[0].partition('=')[0], names)}"
            )
        return SimpleNamespace(**vars(values))
