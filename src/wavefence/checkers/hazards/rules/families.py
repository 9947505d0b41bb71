"""The families of hazards. Each is imported only for the GPUs that can have it."""

from collections.abc import Callable
from typing import Final, cast

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import Hazard
from wavefence.isa.target import Target
from wavefence.lazy import load

# Where several remedies other than s_nop meet at one instruction, they are inserted in this order.
_FAMILIES: Final[dict[str, Callable[[Target], bool]]] = {
    "gcn": lambda target: not target.has("no-data-dep-hazard"),
    "replay": lambda target: target.may_replay,
    "gfx908": lambda target: target.has("mai-insts") and not target.has("gfx90a-insts"),
    "gfx90a": lambda target: target.has("gfx90a-insts") and target.generation < 10,
    "gfx940": lambda target: target.has("gfx940-insts"),
    "shift64": lambda target: target.has("gfx90a-insts") and target.generation < 10,
    "gfx10": lambda target: target.generation >= 10,
    "gfx11": lambda target: target.generation >= 11,
    "lane_masks": lambda target: target.generation == 11,
    "exports": lambda target: target.has("required-export-priority"),
    "gfx1250": lambda target: target.has("gfx125x"),
    "wave_state": lambda target: target.generation >= 10,
    "one_instruction": lambda target: (
        target.generation >= 11 or target.has("gfx950-insts") or target.has("xnack")
    ),
}


def _rows_of(family: str) -> list[Hazard]:
    return cast(list[Hazard], load("checkers.hazards.rules." + family, "ROWS"))


def hazards_of(target: Target) -> list[Hazard]:
    """A generic target has the rows of every GPU that it runs on."""
    rows: list[Hazard] = []
    for family, is_needed in _FAMILIES.items():
        members = [member for member in target.members if is_needed(member)]
        if members:
            rows += [row for row in _rows_of(family) if any(row.applies(member) for member in members)]
    return rows


def all_hazards() -> list[Hazard]:
    return [row for family in _FAMILIES for row in _rows_of(family)]


def hazard_rules() -> list[Rule]:
    return list(dict.fromkeys([row.rule for row in all_hazards()]))
