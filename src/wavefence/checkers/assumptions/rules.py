"""The findings about `; wavefence: assume` comments, as users see them."""

from typing import Final

from wavefence.checkers.finding import Rule

_SOURCE: Final = "the author of the code"

USED: Final = Rule(
    "assumption-used",
    lambda target: True,
    "A note for each `; wavefence: assume` comment that rules a finding out. "
    "The code is safe only if it is true.",
    _SOURCE,
)
FALSE: Final = Rule(
    "assumption-false",
    lambda target: True,
    "A `; wavefence: assume` comment can hold on some path. If not, it is a warning, and is not used.",
    _SOURCE,
)
RULES: Final = [USED, FALSE]
