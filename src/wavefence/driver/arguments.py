"""llc's command line, in all the spellings that LLVM's option parser takes."""

from typing import Final

from wavefence.errors import UsageError

# Options whose value may be the next word. Any other is passed on as it stands.
_TAKE_A_VALUE: Final = frozenset({
    "o", "x", "mtriple", "march", "mcpu", "mattr", "run-pass", "passes", "filetype", "compat",
    "start-before", "start-after", "stop-before", "stop-after",
    "amdgpu-hard-clause-length-limit", "amdgpu-mfma-padding-ratio", "amdgpu-snop-padding",
    "amdgpu-sgpr-hazard-mem-wait-cull-threshold",
})  # fmt: skip
_LISTS: Final = ("mattr", "run-pass")  # these add up when they are repeated


class LlcArguments:
    def __init__(self, words: list[str]) -> None:
        self.options: dict[str, str] = {}  # by name without dashes; a bare flag's value is empty
        self.spellings: list[tuple[str, str]] = []  # each option's name, and one word that says it to llc
        self.positionals: list[str] = []
        remaining = iter(words)
        for word in remaining:
            if word == "-" or not word.startswith("-"):
                self.positionals.append(word)
                continue
            name, equals, value = word.lstrip("-").partition("=")
            if name[:1] == "O" and name[1:].isdigit():
                name, value = "O", name[1:]
            elif name in _TAKE_A_VALUE and not equals:
                value = next(remaining, "")
                if not value:
                    raise UsageError(f"{word} needs a value")
                word = f"-{name}={value}"
            self.spellings.append((name, word))
            if name in _LISTS and name in self.options:
                value = f"{self.options[name]},{value}"
            self.options[name] = value
        if self.options.get("compat", "llvm22") != "llvm22":
            raise UsageError("--compat takes llvm22")
        if self.options.get("O", "2") not in ("0", "1", "2", "3"):
            raise UsageError("-O takes 0, 1, 2 or 3")

    def get(self, name: str) -> str:
        return self.options.get(name, "")

    def is_on(self, name: str) -> bool:
        return name in self.options and self.options[name].lower() not in ("0", "false")

    @property
    def input(self) -> str:
        if len(self.positionals) > 1:
            raise UsageError(f"llc takes one input, not {' and '.join(self.positionals)}")
        return self.positionals[0] if self.positionals else "-"

    @property
    def level(self) -> int:
        return int(self.options.get("O", "2"))

    @property
    def llvm22(self) -> bool:
        return "compat" in self.options

    @property
    def triple(self) -> str:
        return self.get("mtriple") or self.get("march")
