"""The rules on data that is handed to another work-group or device."""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.isa.target import Target

_SOURCE: Final = 'LLVM, AMDGPUUsage, "Memory Model"'


def applies(target: Target) -> bool:
    return (target.generation >= 10 or target.has("gfx90a-insts")) and not target.has("llvm22-no-hand-overs")


RELEASE: Final = Rule(
    "order-release",
    applies,
    "Data is written through or written back to a flag's scope, and waited for, before the flag is written.",
    _SOURCE,
)
WAVES: Final = Rule(
    "order-waves",
    applies,
    "Where one wave writes the flag for its group, each wave waits for its stores and then passes a barrier.",
    _SOURCE + "; ROCm/Tensile#1885",
)
SCOPE: Final = Rule(
    "order-scope", applies, "A flag is written and read at the scope of its hand-over.", _SOURCE
)
POLL: Final = Rule(
    "order-poll", applies, "A loop that polls a flag cannot hit a stale cache line for ever.", _SOURCE
)
ACQUIRE: Final = Rule(
    "order-acquire",
    applies,
    "After a flag or a ticket is read, data is loaded past the caches or after an invalidate.",
    _SOURCE,
)
RULES: Final = [RELEASE, WAVES, SCOPE, POLL, ACQUIRE]
