"""GPUs and instructions that came after the LLVM that our tables are generated from."""

import re
from typing import Final

from wavefence.isa.tables import Table

_GPUS: Final = Table("gpus")
_MNEMONICS: Final = Table("mnemonics")

_NUMBERED: Final = r"gfx(9|1[0-3])([0-9])([0-9a-f])"
_UNITS: Final = "s|v|ds|buffer|tbuffer|flat|global|scratch|image|tensor|cluster"


def _version(gpu: str) -> tuple[int, int, int]:
    found = re.fullmatch(_NUMBERED, gpu)
    return (int(found[1]), int(found[2]), int(found[3], 16)) if found else (0, 0, 0)


def relative_of(gpu: str) -> str:
    """The GPU in our tables that stands in for a later one of its family. Empty for any other name."""
    version = _version(gpu)
    if not version[0] or _GPUS.find(gpu) is not None:
        return ""
    family = sorted([(_version(name), name) for name in _GPUS.rows() if _version(name)[0] == version[0]])
    series = [each for each in family if each[0][1] == version[1]]
    # Only the latest generations still gain a series, so gfx990 is a slip of the finger.
    candidates = series or (family if version[0] >= 11 else [])
    return candidates[-1][1] if candidates and candidates[-1][0] < version else ""


def _is_one_slip_apart(a: str, b: str) -> bool:
    """One letter is added, dropped or changed, or two neighbours are swapped."""
    if abs(len(a) - len(b)) > 1:
        return False
    at = 0
    while at < min(len(a), len(b)) and a[at] == b[at]:
        at += 1
    a, b = a[at:], b[at:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[:2][::-1] and a[2:] == b[2:])


class Vocabulary:
    """Tells a mnemonic that may be new from one that is mistyped."""

    def __init__(self) -> None:
        self._mnemonics = [name for name in _MNEMONICS.rows() if "::" not in name]
        self._words = {word for name in self._mnemonics for word in name.split("_")}
        self._typos: dict[str, bool] = {}

    def is_typo(self, written: str) -> bool:
        """It has a word that no mnemonic has, and is one slip away from a real one."""
        name = re.sub(r"(_e32|_e64|_e64_dpp|_dpp|_sdwa)$", "", written.lower())
        if name not in self._typos:
            is_strange = any(word not in self._words for word in name.split("_"))
            self._typos[name] = is_strange and any(_is_one_slip_apart(name, each) for each in self._mnemonics)
        return self._typos[name]

    def is_familiar(self, name: str) -> bool:
        """Whether it shares a word with another mnemonic, beyond the first. New ones nearly always do."""
        return any(word in self._words for word in name.split("_")[1:])

    def is_well_formed(self, written: str) -> bool:
        has_shape = re.fullmatch(rf"({_UNITS})(_[a-z0-9]+)+", written.lower()) is not None
        return has_shape and not self.is_typo(written)
