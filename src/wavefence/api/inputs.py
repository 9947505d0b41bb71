"""The options that say how to take an input: `-D`, `--raw` and `--offload-arch`."""

import re
from collections.abc import Iterable, Sequence
from typing import Final

from wavefence.api.checking import make_options
from wavefence.errors import UsageError
from wavefence.formats.load import Unit
from wavefence.isa.target import get_target
from wavefence.results import Skipped

_MACRO: Final = r"[A-Za-z_]\w*(?:\([\w\s,.]*\))?(?:=[^\0\r\n]*)?"


def checked_macros(definitions: Iterable[str]) -> tuple[str, ...]:
    """Raises UsageError."""
    macros = tuple(definitions)
    for each in macros:
        if not re.fullmatch(_MACRO, each):
            raise UsageError(f"a macro is defined as NAME or NAME=VALUE, not '{each}'")
    return macros


def target_ids(lists: Iterable[str]) -> list[str]:
    """Those in lists such as `gfx90a:xnack-,gfx942`, with each GPU's `gfx` name. Raises UsageError."""
    ids = []
    for each in [each.strip() for listed in lists for each in listed.split(",")]:
        gpu = make_options(each).mcpu
        if not gpu:
            raise UsageError("offload-arch takes a GPU, such as gfx942")
        ids.append(get_target(gpu).gpu + each.removeprefix(gpu))
    return ids


def for_gpus(units: list[Unit], wanted: Sequence[str]) -> tuple[list[Unit], list[Skipped]]:
    """One file's units, less the code that none of these GPUs can run. With none left, it is skipped."""
    if not wanted or not units:
        return units, []
    from wavefence.formats.gpu_names import runs_on

    targets = [unit.handle.target if unit.handle else "" for unit in units]
    kept = [
        unit
        for unit, target in zip(units, targets, strict=True)
        if not target or any(runs_on(target, each) for each in wanted)
    ]
    if kept:
        return kept, []
    reason = f"it has no code for {' or '.join(wanted)}, only for {', '.join(sorted(set(targets)))}"
    return [], [Skipped(units[0].path, reason)]
