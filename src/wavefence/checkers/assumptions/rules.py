"""The findings about `; wavefence: assume` comments and `assume` settings, as users see them."""

from typing import Final

from wavefence.checkers.finding import Rule

_SOURCE: Final = "the author of the code"
EFFECT: Final = ", without which there is a fault"  # how the note of an assumption ends

USED: Final = Rule(
    "assumption-used",
    lambda target: True,
    "A note for each `assume` comment or setting that rules a finding out. "
    "The code is safe only if it is true.",
    _SOURCE,
)
FALSE: Final = Rule(
    "assumption-false",
    lambda target: True,
    "An `assume` comment or setting can hold on some path. If not, it is a warning, and is not used.",
    _SOURCE,
)
UNMATCHED: Final = Rule(
    "assumption-unmatched",
    lambda target: True,
    "An `assume` setting names arguments that its kernels have and load. "
    "If not, it is a warning, and is not used.",
    _SOURCE,
)
RULES: Final = [USED, FALSE, UNMATCHED]
